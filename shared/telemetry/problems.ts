import type { Log, LogLine } from './log.ts';

type Problem = Omit<LogLine, 'level'> & { level?: 'warn' | 'error' | undefined };

/** Logs a lasting problem once, however often it is met, and says when it is over. */
export class Problems {
  readonly #log: Log;
  readonly #open = new Map<string, string>();

  constructor(log: Log) {
    this.#log = log;
  }

  /** `kind` tells one problem of a topic from the next, since messages vary between attempts. */
  report(topic: string, kind: string, { level = 'error', message, fields }: Problem): void {
    if (this.#open.get(topic) === kind) return;
    this.#open.set(topic, kind);
    this.#log[level](message, fields);
  }

  clear(topic: string, message: string): void {
    if (this.#open.delete(topic)) this.#log.info(message);
  }

  has(topic: string): boolean {
    return this.#open.has(topic);
  }
}
