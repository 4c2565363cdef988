import { inspect } from 'node:util';

/** A wrong command line or an invalid file. The command prints the message alone and exits with status 2. */
export class UsageError extends Error {
  override readonly name: string = 'UsageError';
}

/** Work that failed or was refused for a known reason. The command prints the message alone and exits with status 1. */
export class RefusedError extends Error {
  override readonly name: string = 'RefusedError';
}

/** One line for anything that was thrown, with the causes that add to it. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === 'string' ? error : inspect(error, { breakLength: Infinity });
  // A connection tried on several addresses fails with an empty message of its own.
  const own = error.message || (error instanceof AggregateError ? messageOf(error.errors[0]) : error.name);
  const cause = error.cause instanceof Error && error.cause !== error ? error.cause : undefined;
  const because = cause?.message ?? '';
  return own.includes(because) ? own : `${own}: ${because}`;
}
