// Processor time while nothing changes.
import { setTimeout } from 'node:timers/promises';
import { namespaceOf, untilIdle, watchersOf } from '../cluster.ts';
import { show } from '../figures.ts';
import { MANY } from './sync.ts';

/** As long as the interval at which onkube prunes its journal, so that one pruning is counted. */
const IDLE_MS = 60_000;
/** Time for the garbage of the sync to be collected. */
const SETTLE_MS = 20_000;

export async function idle(): Promise<void> {
  const watchers = await watchersOf(await namespaceOf(MANY));
  await using onkube = watchers.onkube();
  await using informer = watchers.informer();
  await using pepr = watchers.pepr();
  const all = Object.entries({ onkube, informer, "Pepr's watcher": pepr });
  for (const [, contender] of all) await contender.until(({ tally }) => tally.calls >= MANY);
  await untilIdle(onkube);
  await setTimeout(SETTLE_MS);
  const before = all.map(([, contender]) => contender.processorMs());
  await setTimeout(IDLE_MS);
  const shares = all.map(([name, one], at) => [name, [(100 * (one.processorMs() - before[at]!)) / IDLE_MS]]);
  show(`run: percent of one core while idle, with ${MANY} objects`, Object.fromEntries(shares));
}
