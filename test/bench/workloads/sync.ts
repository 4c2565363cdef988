// The first sync of many objects, and a restart after it.
import { rmSync } from 'node:fs';
import { eventually } from 'onkube/testing';
import { tempFolder } from '../../support/folders.ts';
import { configMap, controlPlane, namespaceOf, untilIdle, watchersOf } from '../cluster.ts';
import type { Contender } from '../contender.ts';
import { alternate, judge, pick, show } from '../figures.ts';

export const MANY = 50_000;
const FEW = 5000;

async function firstSync(start: () => Contender, count: number, settle?: typeof untilIdle) {
  await using contender = start();
  const { tally } = await contender.until(({ tally }) => tally.calls >= count);
  await settle?.(contender);
  return { rate: (1000 * count) / (tally.calledAt - tally.beganAt), megabytes: contender.peakMegabytes() };
}

async function ownSync(count: number) {
  const { onkube } = await watchersOf(await namespaceOf(count));
  const state = tempFolder();
  const result = await firstSync(() => onkube(['--state', state]), count, untilIdle);
  rmSync(state, { recursive: true });
  return result;
}

export async function sync(rounds: number): Promise<void> {
  const { informer, pepr } = await watchersOf(await namespaceOf(MANY));
  const small = `onkube, with ${FEW}`;
  const results = await alternate(rounds, {
    onkube: () => ownSync(MANY),
    informer: () => firstSync(informer, MANY),
    "Pepr's watcher": () => firstSync(pepr, MANY),
    [small]: () => ownSync(FEW),
  });
  const rates = show(
    `run: ConfigMaps of 2 KB a second, in a first sync of ${MANY}`,
    pick(results, ({ rate }) => rate),
  );
  judge('onkube / informer', rates.onkube! / rates.informer!, { atLeast: 0.7 });
  const peaks = show(
    'run: peak megabytes in that sync',
    pick(results, ({ megabytes }) => megabytes),
  );
  judge('onkube / informer', peaks.onkube! / peaks.informer!, { atMost: 0.4 });
  judge(`onkube / ${small}`, peaks.onkube! / peaks[small]!, { atMost: 1.5 });
}

/** Starts a watcher for the second time. A new object, which it must report, shows that it has caught up. */
async function secondStart(name: 'onkube' | 'informer' | 'pepr') {
  const { audit, kube } = await controlPlane();
  const namespace = await namespaceOf(MANY);
  const watchers = await watchersOf(namespace, name);
  const state = tempFolder();
  const start = name === 'onkube' ? () => watchers.onkube(['--state', state]) : watchers[name];
  await firstSync(start, MANY, name === 'onkube' ? untilIdle : undefined);

  const since = audit.mark();
  const asked = async (verb: string) =>
    (await audit.requests({ user: name, since })).filter((one) => one.verb === verb && one.resource === 'configmaps');
  await using contender = start();
  await eventually(async () => (await asked('watch')).length > 0);
  await configMap(namespace, 'marker');
  const { tally } = await contender.until(({ tally }) => tally.last === 'marker');
  if (name === 'onkube') await untilIdle(contender);
  await kube.delete((await kube.get({ apiVersion: 'v1', kind: 'ConfigMap', namespace, name: 'marker' }))!);
  return { calls: Math.max(tally.calls, contender.tally.calls) - 1, lists: (await asked('list')).length };
}

export async function restart(): Promise<void> {
  const results = await alternate(1, {
    onkube: () => secondStart('onkube'),
    informer: () => secondStart('informer'),
    "Pepr's watcher": () => secondStart('pepr'),
  });
  for (const [figure, title] of [
    ['calls', 'calls of the handler'],
    ['lists', 'list requests, by the audit log'],
  ] as const) {
    const counts = show(
      `run: ${title}, after a restart with ${MANY} unchanged objects`,
      pick(results, (result) => result[figure]),
    );
    judge('onkube', counts.onkube!, { atMost: 0 });
  }
}
