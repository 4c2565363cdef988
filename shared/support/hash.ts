import { hash } from 'node:crypto';

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value ?? null, (_key, part: unknown) =>
    part !== null && typeof part === 'object' && !Array.isArray(part)
      ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1)))
      : part,
  );
}

/** 32 hex digits that depend on the parts alone. Ids made with it are stored, so its output never changes. */
export function stableId(...parts: string[]): string {
  return hash('sha256', JSON.stringify(parts)).slice(0, 32);
}
