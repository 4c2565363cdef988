// The Leases and EndpointSlices are written here, as the control plane's components would write them.
import { eventually } from 'onkube/testing';
import { describe, expect, it, onTestFinished } from 'vitest';
import { useCluster } from './cluster.ts';

const { cp, world, start, handMade, reaches, view } = useCluster();

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' } as const;
const SCHEDULER = { namespace: 'kube-system', name: 'kube-scheduler' };
const saying = (text: string) => expect.stringContaining(text);

async function runStep(name: string, input: object): Promise<void> {
  await start({ approval: 'none' });
  await handMade('it', { steps: [{ id: 'it', function: name, input }] });
}

const resultOfStep = async () => (await reaches('it', { phase: 'Completed' })).steps[0]?.result;

const holder = async () => (await cp.kube.get({ ...LEASE, ...SCHEDULER }))?.spec?.holderIdentity;

async function renew(holderIdentity: string): Promise<void> {
  const spec = { holderIdentity, renewTime: new Date().toISOString().replace('Z', '000Z') };
  await cp.kube.apply({ ...LEASE, metadata: SCHEDULER, spec });
}

/** Leaves the scheduler's Lease with a leader that has not renewed it since the step began. */
async function checkLeaders(input: object): Promise<void> {
  await renew('MASTER-1_a1');
  onTestFinished(async () => {
    await cp.kube.delete({ ...LEASE, ...SCHEDULER });
  });
  await runStep('check-leaders', input);
  await reaches('it', { message: saying('waiting for a live leader of kube-scheduler') });
}

describe('check-leaders', { timeout: 300_000 }, () => {
  it('waits for a leader that is alive, and says who it is and that it chose none', async () => {
    await checkLeaders({ action: 'elect' });
    await renew('master-2_b2');
    expect(await resultOfStep()).toEqual({
      message: expect.stringMatching(
        /no winner can be chosen.*controller-manager has no Lease, master-2 leads kube-scheduler/,
      ),
      leaders: { 'kube-scheduler': 'master-2' },
    });
  });

  it('moves no Lease in a stepdown unless told to', async () => {
    await checkLeaders({ action: 'stepdown', node: 'master-1' });
    await renew('MASTER-1_a1');
    expect(await resultOfStep()).toEqual({
      message: saying('no Lease was moved'),
      leaders: { 'kube-scheduler': 'master-1' },
    });
    expect(await holder()).toBe('MASTER-1_a1');
  });

  it('hands over through a placeholder, and again if the same master wins', async () => {
    await checkLeaders({ action: 'stepdown', node: 'master-1', handOver: true });
    for (const winner of ['master-1_a1', 'master-1_a2']) {
      await renew(winner);
      await eventually(async () => (await holder()) === 'onkube-stepdown');
    }
    await renew('master-3_c3');
    expect(await resultOfStep()).toMatchObject({ message: saying('took kube-scheduler from master-1') });
  });

  it('gives up on a master that keeps winning', async () => {
    await checkLeaders({ action: 'stepdown', node: 'master-1', handOver: true });
    for (const round of [1, 2, 3]) {
      await renew(`master-1_a${round}`);
      await eventually(async () => (await holder()) === 'onkube-stepdown');
    }
    await renew('master-1_a4');
    await reaches('it', { phase: 'Failed', message: saying('won kube-scheduler back 3 times') });
    expect(await holder()).toBe('master-1_a4');
  });
});

describe('wait-endpoints', { timeout: 300_000 }, () => {
  async function serve(ready: boolean): Promise<string> {
    const metadata = { namespace: world.namespace, name: 'web' };
    await cp.kube.create({ apiVersion: 'v1', kind: 'Service', metadata, spec: { ports: [{ port: 80 }] } });
    await cp.kube.apply({
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { ...metadata, labels: { 'kubernetes.io/service-name': 'web' } },
      addressType: 'IPv4',
      endpoints: [{ addresses: ['10.244.0.1'], conditions: { ready } }],
    });
    return `${world.namespace}/web`;
  }

  it('waits until a Service has a ready endpoint', async () => {
    const service = await serve(false);
    await runStep('wait-endpoints', { services: [service] });
    await reaches('it', { message: saying(`${service} has no ready endpoint`) });
    await serve(true);
    expect(await resultOfStep()).toMatchObject({ ready: { [service]: 1 } });
  });

  it('fails after its timeout, naming what is missing', async () => {
    await runStep('wait-endpoints', { services: [await serve(true), 'default/absent'], timeout: '1s' });
    await reaches('it', { phase: 'Failed' });
    expect((await view('it')).message).toContain('after 1s, there is no Service default/absent');
  });
});
