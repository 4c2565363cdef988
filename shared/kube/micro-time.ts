/** The API server takes a Lease's times only with exactly six fraction digits. */
export const microTime = (): string => new Date().toISOString().replace('Z', '000Z');
