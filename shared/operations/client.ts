/** Starts and reads Operations from a handler. */
export type Operations = Record<string, never>;
