const running = new Set<Deadline>();

/**
 * The end of a right that others take over once it has passed. A process that was frozen can handle input before its
 * timers fire, so whatever acts on such a right calls `enforceDeadlines` first.
 */
export class Deadline {
  readonly #onPassed: () => void;
  #end: Moment | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(onPassed: () => void) {
    this.#onPassed = onPassed;
  }

  /** Whether it has been set and has not passed. */
  get holds(): boolean {
    this.enforce();
    return this.#end !== undefined;
  }

  /** `from` is when the renewal was asked for, since the others may have begun to count at any time after that. */
  renew(from: Moment, ms: number): void {
    this.enforce();
    this.cancel();
    this.#end = { wall: from.wall + ms, steady: from.steady + ms };
    running.add(this);
    this.#timer = setTimeout(() => this.#pass(), Math.max(0, this.#end.steady - performance.now())).unref();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    running.delete(this);
    this.#end = undefined;
  }

  enforce(): void {
    if (this.#end && (performance.now() >= this.#end.steady || Date.now() >= this.#end.wall)) this.#pass();
  }

  #pass(): void {
    this.cancel();
    this.#onPassed();
  }
}

/** Both clocks, because the steady one stands still while a machine sleeps, and the other can be set back. */
export interface Moment {
  wall: number;
  steady: number;
}

export const moment = (): Moment => ({ wall: Date.now(), steady: performance.now() });

/** Acts now on each deadline that has passed, which aborts the signals that depend on it. */
export function enforceDeadlines(): void {
  for (const deadline of running) deadline.enforce();
}
