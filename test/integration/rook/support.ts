import { EventType, type KubeObject } from 'onkube';
import { cloudEvent, resourceEvent, runFunction, type ControlPlaneOptions, type User } from 'onkube/testing';
import { beforeAll, expect } from 'vitest';
import pvcCleanup from '../../../functions/pvc-cleanup/handler.ts';
import type { Step } from '../../../infra/demo/stories/rook/failovers.ts';
import { CEPH_CLUSTER, cephClusterCrd, CLAIM, DEPLOYMENT } from '../../../infra/demo/stories/rook/objects.ts';
import { ScriptedRook, type ScriptOptions } from '../../../infra/demo/stories/rook/scripted-rook.ts';
import type { Envelope } from '../../../shared/events/envelope.ts';
import { upstreamFile, useControlPlane } from '../../support/index.ts';
import { permissionsOf } from '../../support/permissions.ts';

export const crd = upstreamFile('rook/cephcluster-crd.yaml') ?? cephClusterCrd;
export const SINCE = 'onkube.dev/orphaned-since';

/** No controller runs to release a claim, so claims get no finalizer, and a delete shows at once. */
const BARE: ControlPlaneOptions = {
  crds: [crd],
  apiServerArgs: ['--disable-admission-plugins=StorageObjectInUseProtection'],
};

/** A control plane, and an account that has only what the function declares. */
export function useRook(definition: { permissions?: unknown }) {
  const controlPlane = useControlPlane(BARE);
  const account = {} as User;
  beforeAll(async () => {
    Object.assign(account, await controlPlane.createUser('function', permissionsOf(definition)));
  });
  const script = async (options?: ScriptOptions) =>
    new ScriptedRook(controlPlane.kube, await controlPlane.createNamespace(), options);
  const installed = async (options?: ScriptOptions, ids?: string[]) => {
    const rook = await script(options);
    await rook.install(ids);
    return rook;
  };
  return { controlPlane, account, script, installed };
}

export async function play(steps: Step[]) {
  for (const step of steps) await step.play();
}

/** The steps up to and including the first that says this. */
export function until(steps: Step[], says: string) {
  const last = steps.findIndex((step) => step.says.includes(says));
  expect(last).toBeGreaterThanOrEqual(0);
  return steps.slice(0, last + 1);
}

const idOf = (name: string) => name.replace('rook-ceph-mon-', '');

/** The monitors whose claims exist and are not being deleted. */
export async function claimsOf({ kube, namespace }: ScriptedRook) {
  const claims = await kube.list({ ...CLAIM, namespace });
  return claims.filter(({ metadata }) => !metadata.deletionTimestamp).map(({ metadata }) => idOf(metadata.name));
}

export async function markOf(rook: ScriptedRook, id: string) {
  return (await rook.kube.get(rook.claim(id)))?.metadata.annotations?.[SINCE];
}

export async function annotate(rook: ScriptedRook, id: string, annotations: object) {
  await rook.kube.patch(rook.claim(id), { metadata: { annotations } });
}

/** Makes a claim's mark an hour old, which stands for the time passing. */
export async function ageMark(rook: ScriptedRook, id: string) {
  expect(await markOf(rook, id)).toBeDefined();
  await annotate(rook, id, { [SINCE]: new Date(Date.now() - 3_600_000).toISOString() });
}

/** Each call gives the events that a watch would have sent since the call before. */
export function changesOf({ kube, namespace }: ScriptedRook) {
  const kinds = [DEPLOYMENT, { apiVersion: 'v1', kind: 'ConfigMap' }, CEPH_CLUSTER];
  let seen = new Map<string, KubeObject>();
  return async () => {
    const lists = await Promise.all(kinds.map(({ apiVersion, kind }) => kube.list({ apiVersion, kind, namespace })));
    const before = seen;
    seen = new Map(lists.flat().map((object) => [object.metadata.uid, object]));
    const events = [...before].filter(([uid]) => !seen.has(uid)).map(([, old]) => resourceEvent('deleted', old));
    for (const [uid, object] of seen) {
      const previous = before.get(uid);
      if (previous?.metadata.resourceVersion === object.metadata.resourceVersion) continue;
      events.push(resourceEvent(previous ? 'updated' : 'created', object, previous));
    }
    return events;
  };
}

/** Every item twice, in an order that depends on the seed alone. */
export function doubledAndShuffled<T>(items: T[], seed: number) {
  let state = seed;
  const random = () => (state = (state * 48_271) % 2_147_483_647);
  const ranked = [...items, ...items].map((item) => ({ item, rank: random() }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}

export const failoverEvent = (namespace: string) =>
  cloudEvent({ type: EventType.failoverCompleted, data: { namespace, outcome: 'failed', monitors: ['a', 'b', 'c'] } });

export interface SweepOptions {
  event?: Envelope;
  with?: object;
  dryRun?: boolean;
}

/** One run of pvc-cleanup, with no quiet period unless one is given. `reasons` is what its log says of each claim. */
export async function sweep(user: Pick<User, 'cluster'>, rook: ScriptedRook, options: SweepOptions = {}) {
  const { event = failoverEvent(rook.namespace), dryRun } = options;
  const settings = { quietPeriod: '0', ...options.with };
  const runs = await runFunction(pvcCleanup, event, { controlPlane: user, with: settings, dryRun });
  expect(runs.map(({ key }) => key)).toEqual([rook.namespace]);
  const run = runs[0]!;
  const reasons: Record<string, unknown> = {};
  for (const { message, fields } of run.logs) {
    const names = /^(?:keeping|deleted|would delete) ([^:]+):/.exec(message)?.[1]?.split(', ') ?? [];
    for (const name of names) reasons[idOf(name)] = fields?.reason;
  }
  return { ...run, reasons };
}

/** The same reason for each of the monitors. */
export const each = (ids: string, reason: string) => Object.fromEntries(ids.split(' ').map((id) => [id, reason]));
