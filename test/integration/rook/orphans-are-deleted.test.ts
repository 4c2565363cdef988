// What pvc-cleanup deletes, when, and what it tells the user. Rook is played by a script.
import { readFileSync } from 'node:fs';
import { EventType } from 'onkube';
import { cloudEvent, runFunction } from 'onkube/testing';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import pvcCleanup from '../../../functions/pvc-cleanup/handler.ts';
import { failoverWithoutNode } from '../../../infra/demo/stories/rook/failovers.ts';
import { monitorClaim } from '../../../infra/demo/stories/rook/objects.ts';
import type { ScriptedRook } from '../../../infra/demo/stories/rook/scripted-rook.ts';
import { upstreamFile } from '../../support/index.ts';
import { permissionsOf } from '../../support/permissions.ts';
import { ageMark, annotate, claimsOf, each, failoverEvent, markOf, play, SINCE, sweep, useRook } from './support.ts';

const { controlPlane, account, installed } = useRook(pvcCleanup);
const MEMBERS = each('a b c', 'Member');
const DEFAULTS = { with: { quietPeriod: undefined } };

async function withOrphan(...args: Parameters<typeof installed>) {
  const rook = await installed(...args);
  await rook.createClaim('d', 'Bound');
  return rook;
}

async function noticesIn({ kube, namespace }: ScriptedRook) {
  const events = await kube.list({ apiVersion: 'v1', kind: 'Event', namespace });
  return events.map(({ type, reason, involvedObject }) => `${type} ${reason} ${involvedObject.name}`).sort();
}

describe('an orphan', () => {
  it('goes ten minutes after a failover that found no node, while the old monitor is still down', async () => {
    const rook = await installed();
    await play(failoverWithoutNode(rook));
    const first = await sweep(account, rook, DEFAULTS);
    expect(first.reasons).toEqual({ ...MEMBERS, d: 'QuietPeriod' });
    expect(first.outcome).toMatchObject({ type: 'later', delayMs: 600_000 });

    const mark = await markOf(rook, 'd');
    expect((await sweep(account, rook, DEFAULTS)).outcome.type).toBe('later');
    expect(await markOf(rook, 'd')).toBe(mark);

    await ageMark(rook, 'd');
    const { outcome } = await sweep(account, rook, DEFAULTS);
    const kept = ['a', 'b', 'c'].map((id) => ({ name: `rook-ceph-mon-${id}`, action: 'keep', reason: 'Member' }));
    const claims = [...kept, { name: 'rook-ceph-mon-d', action: 'delete', reason: 'Orphaned' }];
    expect(outcome).toMatchObject({ type: 'done', result: { claims } });
    expect(await claimsOf(rook)).toEqual(['a', 'b', 'c']);
    expect(await noticesIn(rook)).toEqual(['Normal OrphanDeleted rook-ceph', 'Normal QuietPeriod rook-ceph-mon-d']);
  });

  it.each(['c', 'i'])('goes with its volume only once every monitor is well (%s beside a, g, h)', async (id) => {
    const rook = await installed({}, ['a', 'g', 'h']);
    await rook.createClaim(id, 'Bound');
    await rook.save({ outOfQuorum: 'g' });
    expect((await sweep(account, rook)).reasons[id]).toBe('NotSettled');
    await rook.save({ outOfQuorum: '' });
    await rook.kube.patch(rook.daemon('g'), { spec: { minReadySeconds: 1 } });
    expect((await sweep(account, rook)).reasons[id], 'a status of an earlier generation').toBe('NotSettled');
    await rook.setAvailable('g', true);
    expect((await sweep(account, rook)).reasons[id]).toBe('QuietPeriod');
    expect((await sweep(account, rook)).reasons[id]).toBe('Orphaned');
    expect(await claimsOf(rook)).toEqual(['a', 'g', 'h']);
  });

  const example = upstreamFile('rook/cluster-on-pvc.yaml');
  it.skipIf(!example)("goes from Rook's own example cluster", async () => {
    const { spec } = parse(readFileSync(example!, 'utf8')) as { spec: Record<string, unknown> };
    const rook = await withOrphan({ spec });
    await sweep(account, rook);
    expect((await sweep(account, rook)).reasons).toEqual({ ...MEMBERS, d: 'Orphaned' });
  });

  it('stays if it is opted out, oddly named or already on its way out', async () => {
    const rook = await withOrphan();
    await annotate(rook, 'd', { 'onkube.dev/keep': '' });
    await rook.kube.create(monitorClaim(rook.cluster, 'b-backup'));
    await rook.createClaim('e', 'Bound');
    await rook.kube.patch(rook.claim('e'), { metadata: { finalizers: ['example.com/hold'] } });
    await rook.kube.delete(rook.claim('e'));
    await rook.createClaim('f', 'Bound');
    await rook.kube.patch(rook.claim('f'), { metadata: { labels: { app: 'other' } } });
    const { reasons } = await sweep(account, rook);
    expect(reasons).toEqual({ ...MEMBERS, 'b-backup': 'NotAMonitorClaim', d: 'OptedOut', e: 'Terminating' });
  });
});

describe('the clock', () => {
  it.each(['2999-01-01T00:00:00Z', 'yesterday', '1', '2020-13-45T00:00:00Z', ''])(
    'restarts if it reads %j',
    async (text) => {
      const rook = await withOrphan();
      await sweep(account, rook);
      await annotate(rook, 'd', { [SINCE]: text });
      expect((await sweep(account, rook)).reasons.d).toBe('QuietPeriod');
      expect(await markOf(rook, 'd')).not.toBe(text);
      expect((await sweep(account, rook)).reasons.d).toBe('Orphaned');
    },
  );

  it('restarts on a claim that came back from a backup with its mark', async () => {
    const rook = await withOrphan();
    await sweep(account, rook);
    const { annotations = {} } = (await rook.kube.get(rook.claim('d')))!.metadata;
    await rook.kube.delete(rook.claim('d'));
    await rook.createClaim('d', 'Bound');
    await annotate(rook, 'd', annotations);
    expect((await sweep(account, rook)).reasons.d).toBe('QuietPeriod');
  });

  it('restarts when the membership changes, but not when Rook only reorders it', async () => {
    const rook = await withOrphan();
    await sweep(account, rook, DEFAULTS);
    await ageMark(rook, 'd');
    await rook.startDaemon('e');
    await rook.saveMembers(['a', 'b', 'e']);
    expect((await sweep(account, rook, DEFAULTS)).reasons.d).toBe('QuietPeriod');
    await ageMark(rook, 'd');
    await rook.saveMembers(['b', 'e', 'a']);
    expect((await sweep(account, rook, DEFAULTS)).reasons.d).toBe('Orphaned');
  });

  it('is stopped by a gate that shuts', async () => {
    const rook = await withOrphan();
    await sweep(account, rook);
    await rook.checkHealth('HEALTH_OK', new Date(Date.now() + 3_600_000));
    expect((await sweep(account, rook)).reasons.d).toBe('OperatorNotSeen');
    expect((await rook.kube.get(rook.claim('d')))?.metadata.annotations).toBeUndefined();
  });
});

describe('the settings', () => {
  it('widen or lift the window in which Rook must have been seen', async () => {
    const rook = await withOrphan();
    const reasonWith = async (operatorSeenWithin?: unknown) =>
      (await sweep(account, rook, { with: { operatorSeenWithin, quietPeriod: '1h' } })).reasons.d;
    await rook.checkHealth('HEALTH_WARN', new Date(Date.now() - 600_000));
    expect([await reasonWith(), await reasonWith('1h')]).toEqual(['OperatorNotSeen', 'QuietPeriod']);
    await rook.kube.setStatus(rook.cluster, { ceph: null });
    expect([await reasonWith('1h'), await reasonWith(false)]).toEqual(['OperatorNotSeen', 'QuietPeriod']);
  });

  it('confine the function, and its rights, to some namespaces', async () => {
    const [ours, theirs] = await Promise.all([withOrphan(), withOrphan()]);
    const settings = { namespaces: [ours.namespace] };
    const user = await controlPlane.createUser('confined', permissionsOf(pvcCleanup, settings));
    const start = { event: cloudEvent({ type: EventType.started }), with: settings };
    await sweep(user, ours, start);
    expect((await sweep(user, ours, start)).reasons.d).toBe('Orphaned');
    const options = { controlPlane: user, with: settings };
    expect(await runFunction(pvcCleanup, failoverEvent(theirs.namespace), options)).toEqual([]);
  });
});

describe('what the user is told', () => {
  it('costs no write when nothing has changed', async () => {
    const rook = await withOrphan();
    await rook.createClaim('e', 'Bound');
    await annotate(rook, 'e', { 'onkube.dev/keep': 'true' });
    await sweep(account, rook, DEFAULTS);
    const since = controlPlane.audit.mark();
    for (let minute = 0; minute < 3; minute++) {
      await rook.checkHealth();
      expect((await sweep(account, rook, DEFAULTS)).reasons).toEqual({ ...MEMBERS, d: 'QuietPeriod', e: 'OptedOut' });
    }
    expect(await controlPlane.audit.writes({ user: account.name, since })).toEqual([]);
    expect(await noticesIn(rook)).toEqual(['Normal OptedOut rook-ceph-mon-e', 'Normal QuietPeriod rook-ceph-mon-d']);
  });

  it('names a daemon and a canary that lack pvc_name, and leaves the label to Rook', async () => {
    const rook = await withOrphan();
    await rook.createCanary('d');
    for (const target of [rook.daemon('b'), rook.canary('d')]) {
      await rook.kube.patch(target, { metadata: { labels: { pvc_name: null } } });
    }
    const run = await sweep(account, rook);
    const message = 'Deployment rook-ceph-mon-b, rook-ceph-mon-d-canary: uses a claim, but lacks the label pvc_name';
    expect(run.logs).toContainEqual(expect.objectContaining({ level: 'warn', message }));
    expect(run.reasons).toEqual({ ...MEMBERS, d: 'InUse' });
    expect(await noticesIn(rook)).toContain('Warning PvcNameMissing rook-ceph-mon-b');
    expect((await rook.kube.get(rook.daemon('b')))?.metadata.labels).not.toHaveProperty('pvc_name');
  });

  it('says that it skips the check when the monitors use host paths', async () => {
    const rook = await installed({ hostPath: true });
    const message = 'skipping the check for orphaned claims, because the monitors use host paths';
    const run = await sweep(account, rook);
    expect(run.logs).toMatchObject([{ message }]);
    expect(run.outcome).toMatchObject({ result: { blocked: { reason: 'HostPath', message } } });
    expect(await noticesIn(rook)).toEqual(['Normal HostPath rook-ceph']);
    await rook.createClaim('d', 'Bound');
    expect((await sweep(account, rook)).reasons).toEqual({ d: 'HostPath' });
  });

  it('says which monitor it skips when only some use a host path', async () => {
    const rook = await installed({}, ['a', 'b']);
    await rook.startDaemon('c', { hostPath: true });
    await rook.saveMembers(['a', 'b', 'c']);
    const monitors = [{ name: 'rook-ceph-mon-c', reason: 'HostPath' }];
    expect((await sweep(account, rook)).outcome).toMatchObject({ result: { monitors } });
  });

  it('shows the delete in a dry run, and changes nothing', async () => {
    const rook = await withOrphan();
    const since = controlPlane.audit.mark();
    const run = await sweep(account, rook, { ...DEFAULTS, dryRun: true });
    expect(run.outcome.type).toBe('done');
    expect(run.reasons).toEqual({ ...MEMBERS, d: 'Orphaned' });
    const deletes = run.writes.filter(({ verb }) => verb === 'delete');
    expect(deletes).toMatchObject([{ dryRun: true, target: { name: 'rook-ceph-mon-d' } }]);
    expect(await controlPlane.audit.writes({ user: account.name, since })).toEqual([]);
  });
});
