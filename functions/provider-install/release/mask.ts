export type Mask = (text: string) => string;

/** Shorter values are masked only as whole words, since their letters are in every message. */
const SHORTEST_ANYWHERE = 4;

/** Takes these values out of a message, in any case, line by line, and as JSON and URLs spell them. */
export function maskOf(values: string[]): Mask {
  const spellings = values
    .flatMap((value) => [value, ...value.split('\n')])
    .map((value) => value.trim().toWellFormed())
    .flatMap((value) => [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(value)]);
  const patterns = [...new Set(spellings)].filter(Boolean).sort((a, b) => b.length - a.length);
  // No pattern is built from a value that the message cannot hold: a certificate would make a huge one.
  return (text) => {
    const present = patterns.filter((value) => text.toLowerCase().includes(value.toLowerCase()));
    const sources = present.map((value) =>
      value.length < SHORTEST_ANYWHERE ? `(?<![a-z0-9])${RegExp.escape(value)}(?![a-z0-9])` : RegExp.escape(value),
    );
    return sources.length === 0 ? text : text.replace(new RegExp(sources.join('|'), 'gi'), '[redacted]');
  };
}
