import { isKubeError } from 'onkube';
import { eventually } from 'onkube/testing';
import { beforeEach, expect, it } from 'vitest';
import { useControlPlane } from '../../support/index.ts';

const cp = useControlPlane();
const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
let namespace: string;

beforeEach(async () => {
  namespace = await cp.createNamespace();
});

const put = async (a: string) =>
  (await cp.kube.apply({ ...CONFIG_MAP, metadata: { namespace, name: 'map' }, data: { a } })).object;
const watch = (resourceVersion: string) =>
  cp.cluster.watch({ ...CONFIG_MAP, namespace }, { resourceVersion, idleTimeoutMs: 60_000, signal: cp.stopped });

it('delivers changes in order from a version', async () => {
  const { revision = '' } = await cp.cluster.identify();
  await put('1');
  await cp.kube.delete(await put('2'));
  const types: string[] = [];
  for await (const batch of watch(revision)) {
    types.push(...batch.map(({ type }) => type).filter((type) => type !== 'BOOKMARK'));
    if (types.length >= 3) break;
  }
  expect(types).toEqual(['ADDED', 'MODIFIED', 'DELETED']);
});

it('reports a version that has left the history as Expired', async () => {
  const { resourceVersion } = (await put('1')).metadata;
  await put('2');
  await cp.expireHistory();
  await eventually(() =>
    expect(Array.fromAsync(watch(resourceVersion))).rejects.toSatisfy((error) => isKubeError(error, 'Expired')),
  );
});
