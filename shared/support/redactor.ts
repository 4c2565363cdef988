const MASK = '[redacted]';

/** The forms in which a value usually turns up in a message. */
function spellings(value: string): string[] {
  const wellFormed = value.toWellFormed();
  const base64 = Buffer.from(value).toString('base64');
  return [value, value.trim(), JSON.stringify(value).slice(1, -1), encodeURIComponent(wellFormed), base64];
}

/** Masks the secret values that it has been told about. */
export class Redactor {
  readonly #known = new Set<string>();
  #longestFirst: string[] | undefined;

  /** Values under `shortest` characters are left alone: masking them would only shred ordinary words. */
  add(value: string, shortest: number): void {
    if (value.trim().length < shortest) return;
    for (const spelling of spellings(value)) this.#known.add(spelling);
    this.#longestFirst = undefined;
  }

  text(text: string): string {
    this.#longestFirst ??= [...this.#known].sort((a, b) => b.length - a.length);
    return this.#longestFirst.reduce((masked, value) => masked.replaceAll(value, MASK), text);
  }

  /** Masks every text in a JSON value, keys included. */
  json<T>(value: T): T {
    return this.#known.size === 0 ? value : (this.#walk(value) as T);
  }

  #walk(value: unknown): unknown {
    if (typeof value === 'string') return this.text(value);
    if (Array.isArray(value)) return value.map((item) => this.#walk(item));
    if (typeof value !== 'object' || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, part]) => [this.text(key), this.#walk(part)]));
  }
}
