import { isKubeError } from '../../shared/kube/errors.ts';
import type { Readiness } from '../../shared/kube/readiness.ts';
import { formatDuration } from '../../shared/support/duration.ts';
import { RefusedError } from '../../shared/support/errors.ts';
import { printable } from '../../shared/support/text.ts';
import { pause } from '../../shared/support/waiting.ts';

export interface Wait {
  title: string;
  look: () => Promise<Readiness>;
}

const POLL_MS = 500;

async function lookPatiently({ look }: Wait): Promise<Readiness> {
  try {
    return await look();
  } catch (error) {
    if (!isKubeError(error, 'Unreachable', 'ServerError', 'TooManyRequests')) throw error;
    return { ready: false, reason: error.message };
  }
}

/** Tells each new reason once. Throws a RefusedError with the last reasons if time runs out or waiting cannot help. */
export async function waitFor(things: Wait[], timeoutMs: number, say: (line: string) => void): Promise<void> {
  const giveUpAt = Date.now() + timeoutMs;
  const told = new Set<string>();
  for (let open = things; ;) {
    const looks = await Promise.all(open.map(async (thing) => ({ thing, ...(await lookPatiently(thing)) })));
    const waiting = looks.filter(({ ready }) => !ready);
    if (waiting.length === 0) return;
    const lines = waiting.map(({ thing, reason }) => `${thing.title}: ${reason}`);
    const hasFailed = waiting.some(({ failed }) => failed);
    if (hasFailed || Date.now() >= giveUpAt) {
      const heading = hasFailed ? 'Waiting will not help.' : `Gave up waiting after ${formatDuration(timeoutMs)}.`;
      throw new RefusedError([heading, ...lines.map(printable)].join('\n'));
    }
    for (const line of new Set(lines).difference(told)) say(`waiting for ${line}`);
    for (const line of lines) told.add(line);
    open = waiting.map(({ thing }) => thing);
    await pause(POLL_MS);
  }
}
