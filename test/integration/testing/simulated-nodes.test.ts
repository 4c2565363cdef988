import { eventually, simulateNodes } from 'onkube/testing';
import { afterAll, beforeAll, beforeEach, expect, it } from 'vitest';
import { useControlPlane } from '../../support/index.ts';

const controlPlane = useControlPlane({ controllers: true, scheduler: true });
let nodes, namespace;

beforeAll(async () => {
  nodes = await simulateNodes(controlPlane, { nodes: [{ name: 'main', labels: { pool: 'main' } }] });
});
beforeEach(async () => {
  namespace = await controlPlane.createNamespace();
});
afterAll(() => nodes.stop());

const containers = [{ name: 'main', image: 'example' }];
const get = (apiVersion, kind, name) => controlPlane.kube.get({ apiVersion, kind, namespace, name });
const getNode = (name) => controlPlane.kube.get({ apiVersion: 'v1', kind: 'Node', name });
const create = (apiVersion, kind, name, spec) =>
  controlPlane.kube.create({ apiVersion, kind, metadata: { namespace, name }, spec });
const readiness = (object) => object?.status.conditions?.find(({ type }) => type === 'Ready')?.status;
const podIs = (name, status) => eventually(async () => readiness(await get('v1', 'Pod', name)) === status);
const podIsGone = (name) => eventually(async () => !(await get('v1', 'Pod', name)));
const deletePod = (name) => controlPlane.kube.delete({ apiVersion: 'v1', kind: 'Pod', namespace, name });

/** Once this pod runs, the script has seen every earlier change. */
async function marker(name) {
  await create('v1', 'Pod', name, { nodeName: 'main', containers });
  await podIs(name, 'True');
}

it('runs a StatefulSet as far as the readiness hook allows', async () => {
  let held = 'db-1';
  nodes.play({ ready: (pod) => pod.metadata.name !== held });
  const labels = { app: 'db' };
  const template = { metadata: { labels }, spec: { nodeSelector: { pool: 'main' }, containers } };
  await create('apps/v1', 'StatefulSet', 'db', { replicas: 3, selector: { matchLabels: labels }, template });

  await podIs('db-1', 'False');
  expect((await get('v1', 'Pod', 'db-1')).status).toMatchObject({ phase: 'Running', podIP: expect.any(String) });
  expect(await get('v1', 'Pod', 'db-2')).toBeUndefined();
  held = '';
  await eventually(async () => (await get('apps/v1', 'StatefulSet', 'db')).status.readyReplicas === 3);
});

it('ends Jobs as the hook says, asking once for each ending', async () => {
  const endings = { good: 'Succeeded', bad: { exitCode: 3, message: 'no disk' } };
  const asked = [];
  const remove = nodes.play({
    finish(pod) {
      asked.push(pod.metadata.labels['job-name']);
      return endings[pod.metadata.labels['job-name']];
    },
  });
  const spec = { backoffLimit: 0, template: { spec: { restartPolicy: 'Never', nodeName: 'main', containers } } };
  for (const name of ['good', 'bad']) await create('batch/v1', 'Job', name, spec);

  await controlPlane.kubectl(['wait', '-n', namespace, 'job/good', '--for=condition=Complete', '--timeout=60s']);
  await controlPlane.kubectl(['wait', '-n', namespace, 'job/bad', '--for=condition=Failed', '--timeout=60s']);
  const [pod] = await controlPlane.kube.list({ apiVersion: 'v1', kind: 'Pod', labelSelector: 'job-name=bad' });
  expect(pod.status.containerStatuses[0].state.terminated).toMatchObject(endings.bad);
  expect(asked.sort()).toEqual(['bad', 'good']);
  remove();
});

it('completes a graceful deletion once the pod has stopped', async () => {
  await marker('slow');
  const remove = nodes.play({ stopped: (pod) => pod.metadata.name !== 'slow' });
  await deletePod('slow');
  await marker('later');
  expect((await get('v1', 'Pod', 'slow')).status.phase).toBe('Running');
  remove();
  await podIsGone('slow');
});

it('leaves the pods of a dead node Terminating until it is back', async () => {
  await nodes.add('mortal');
  await create('v1', 'Pod', 'stuck', { nodeName: 'mortal', containers });
  await podIs('stuck', 'True');

  await nodes.kill('mortal');
  expect(readiness(await getNode('mortal'))).toBe('Unknown');
  await podIs('stuck', 'False');
  await deletePod('stuck');
  await marker('later');
  expect((await get('v1', 'Pod', 'stuck')).status.phase).toBe('Running');

  await nodes.revive('mortal');
  await podIsGone('stuck');
});

it('makes a node not ready, and brings it back with a new boot id', async () => {
  await nodes.add('flaky');
  const before = await getNode('flaky');
  await nodes.setReady('flaky', false);
  expect(readiness(await getNode('flaky'))).toBe('False');
  await nodes.reboot('flaky');
  const after = await getNode('flaky');
  expect(readiness(after)).toBe('True');
  expect(after.status.nodeInfo.bootID).not.toBe(before.status.nodeInfo.bootID);
  await expect(nodes.reboot('other')).rejects.toThrow('no simulated node named other');
});

it('goes on after the API server restarts, renewing its Leases', async () => {
  await controlPlane.expireHistory();
  const lease = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace: 'kube-node-lease', name: 'main' };
  const renewTime = async () => (await controlPlane.kube.get(lease)).spec.renewTime;
  const before = await renewTime();
  await marker('after-restart');
  await eventually(async () => (await renewTime()) > before);
  expect(readiness(await getNode('main'))).toBe('True');
});

it("reports a hook's error when it is stopped", async () => {
  const { promise: asked, resolve } = Promise.withResolvers();
  const ready = () => {
    setImmediate(resolve);
    throw new Error('a fault in the hook');
  };
  const faulty = await simulateNodes(controlPlane, { nodes: ['faulty'], ready });
  await create('v1', 'Pod', 'any', { nodeName: 'faulty', containers });
  await asked;
  await expect(faulty.stop()).rejects.toThrow('a fault in the hook');
});
