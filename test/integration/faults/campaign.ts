// Random changes and posted events, between and during random faults.
import { eventually, type ControlPlane } from 'onkube/testing';
import { stableId } from '../../../shared/support/hash.ts';
import { refuse, startFaultProxy } from '../../support/fault-proxy.ts';
import { runProgram, spawnService } from '../../support/index.ts';
import { serviceFile } from '../../support/service-files.ts';
import { relayKit } from '../core/relay-kit.ts';
import type { Evidence } from './judge.ts';

const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];

/** The same seed gives the same choices. How they interleave with onkube's work still varies. */
function chooser(seed: string) {
  let count = 0;
  return <T>(options: readonly T[]) =>
    options[parseInt(stableId(seed, String(count++)).slice(0, 8), 16) % options.length] as T;
}

async function setUp(controlPlane: ControlPlane, seed: string, env?: NodeJS.ProcessEnv) {
  const { sink, put, get, remove, watcher } = await relayKit(controlPlane);
  const proxy = await startFaultProxy(controlPlane);
  const entry = watcher('f');
  const config = serviceFile({
    f: {
      ...entry,
      retry: { ...entry.retry, attempts: 1e6 },
      events: [...entry.events, { cloudevent: { type: 'ping' } }],
    },
  });
  const start = () =>
    spawnService({ config, controlPlane: proxy, env, ready: false, args: ['--watch-idle-timeout', '2s'] });
  const choose = chooser(seed);
  const evidence: Evidence = { changes: [], posted: [], attempts: sink.attempts, accepted: sink.accepted };

  const stage = {
    sink,
    proxy,
    choose,
    evidence,
    service: await start(),
    async restart(meanwhile: () => Promise<void>) {
      await stage.service.kill('SIGKILL');
      await meanwhile();
      stage.service = await start();
    },
    async write(name: string) {
      const { uid, resourceVersion: version } = (await put(name, { count: String(evidence.changes.length) })).metadata;
      evidence.changes.push({ name, uid, version });
    },
    async delete(name: string) {
      const uid = (await get(name))?.metadata.uid;
      if (uid !== undefined && (await remove(name)) === 'deleted') evidence.changes.push({ name, uid });
    },
    async post(subject: string) {
      const id = `posted-${evidence.posted.length}`;
      const answer = await stage.service.post({ id, subject, type: 'ping' }).catch(() => undefined);
      evidence.posted.push({ id, subject, acknowledged: answer?.status === 202 });
    },
    churn: async () => {
      for (let count = choose([3, 8, 15]); count > 0; count--)
        await stage[choose(['write', 'write', 'delete', 'post'] as const)](choose(NAMES));
    },
    /** Waits until a change made now has arrived, and with it all before it. */
    async settle() {
      const marker = `marker-${evidence.changes.length}`;
      await stage.write(marker);
      await eventually(() => sink.accepted.some(({ event }) => event.name === marker), {
        what: marker,
        timeoutMs: 120_000,
      });
      await stage.service.ready();
      await eventually(async () => (await stage.service.waiting()) === 0, { what: 'an empty backlog' });
    },
  };
  return stage;
}

type Stage = Awaited<ReturnType<typeof setUp>>;

const limitFiles = ({ service }: Stage, bytes: string) =>
  runProgram('prlimit', ['--pid', String(service.pid), `--fsize=${bytes}:`]);

export const FAULTS = {
  kill: (stage) => stage.restart(stage.churn),
  async 'kill, and compact the history'(stage, controlPlane) {
    await stage.write('doomed');
    await stage.settle();
    await stage.restart(async () => {
      await stage.delete('doomed');
      await stage.churn();
      await controlPlane.expireHistory();
    });
  },
  async 'restart the API server'(_stage, controlPlane) {
    await controlPlane.stopApiServer();
    await controlPlane.startApiServer();
  },
  async 'cut the watch'({ proxy, churn }) {
    proxy.cutWatches();
    await churn();
  },
  async 'stall the watch, then expire it'({ proxy, churn }) {
    proxy.silenceWatches();
    await churn();
    proxy.expireWatches();
  },
  async 'stall the watch'({ proxy, churn }) {
    proxy.silenceWatches();
    await churn();
  },
  async throttle({ proxy, churn }) {
    proxy.fault = (_request, response) => refuse(response, 429, 'TooManyRequests', { 'retry-after': '1' });
    proxy.cutWatches();
    await churn();
    proxy.fault = () => false;
  },
  async 'fail the target'({ sink, churn }) {
    sink.answer = () => 500;
    await churn();
    sink.answer = () => 204;
  },
  async 'hang the target, and kill'(stage) {
    stage.sink.answer = () => new Promise(() => undefined);
    await stage.churn();
    await stage.restart(() => {
      stage.sink.answer = () => 204;
      return Promise.resolve();
    });
  },
  // A limit on the size of files stands in for the disk.
  async 'fill the disk'(stage) {
    await limitFiles(stage, '0');
    await stage.churn();
    await (stage.choose([true, false]) ? limitFiles(stage, 'unlimited') : stage.restart(stage.churn));
  },
} satisfies Record<string, (stage: Stage, controlPlane: ControlPlane) => Promise<void>>;

export type Fault = keyof typeof FAULTS;

/** Each of `faults` once, in a seeded order, and then again until `count` have happened. */
export async function runCampaign(
  controlPlane: ControlPlane,
  plan: { seed: string; faults: Fault[]; count: number; env?: NodeJS.ProcessEnv },
) {
  const stage = await setUp(controlPlane, plan.seed, plan.env);
  await stage.service.ready();
  let left: Fault[] = [];
  for (let count = 0; count < plan.count; count++) {
    if (left.length === 0) left = plan.faults;
    const fault = stage.choose(left);
    left = left.filter((other) => other !== fault);
    await stage.churn();
    await FAULTS[fault](stage, controlPlane);
    // Otherwise the next fault meets a service that is still recovering.
    if (stage.choose([true, false])) await stage.settle();
  }
  await stage.settle();
  return stage.evidence;
}
