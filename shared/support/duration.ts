import { z } from 'zod';

const UNIT_MS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const PART = /(\d+(?:\.\d+)?)(ms|s|m|h|d)/g;
const WHOLE = new RegExp(`^(?:${PART.source})+$`);

const complaint = (text: unknown): string =>
  `${JSON.stringify(text)} is not a duration; write a number with a unit, such as 500ms, 30s, 10m, 1h30m or 7d`;

/** Milliseconds in a text such as `1h30m`. A bare number is refused, because its unit would be a guess. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  if (!WHOLE.test(text)) throw new RangeError(complaint(text));
  let total = 0;
  for (const [, amount, unit] of text.matchAll(PART)) total += Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  return Math.round(total);
}

/** The two largest units of a span, for people: `1h30m`, `45s`, `120ms`. */
export function formatDuration(ms: number): string {
  let rest = Math.max(0, Math.round(ms));
  if (rest < 1000) return `${rest}ms`;
  const counts = (['d', 'h', 'm', 's'] as const).map((unit) => {
    const count = Math.floor(rest / UNIT_MS[unit]);
    rest %= UNIT_MS[unit];
    return count > 0 ? `${count}${unit}` : '';
  });
  const first = counts.findIndex(Boolean);
  return counts.slice(first, first + 2).join('');
}

/** A schema that reads `30s` as milliseconds. Give a default as text: `duration.prefault('10m')`. */
export const duration = z
  .union([z.string(), z.literal(0)], {
    error: ({ input }) => (input === undefined ? 'is missing; write a duration such as 30s or 10m' : complaint(input)),
  })
  .transform((input, context) => {
    const text = String(input);
    if (text === '0' || WHOLE.test(text)) return parseDuration(text);
    context.addIssue({ code: 'custom', message: complaint(text) });
    return z.NEVER;
  });
