import { isKubeError, labelSelector, ownerReference, refOf, type Write } from 'onkube';
import { eventually } from 'onkube/testing';
import { beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { z } from 'zod';
import type { KubeOptions } from '../../../shared/kube/cluster.ts';
import { openCrd } from '../../support/crds.ts';
import { useControlPlane } from '../../support/index.ts';

const crd = (kind: string, status = true) =>
  openCrd('example.com/v1', kind, { subresources: status ? { status: {} } : {} });

const cp = useControlPlane();
const CONFIG_MAP = { apiVersion: 'v1', kind: 'ConfigMap' } as const;
let namespace: string;
let writes: Write[];

beforeAll(() => cp.installCrds(crd('Widget'), crd('Plain', false)));
beforeEach(async () => {
  namespace = await cp.createNamespace();
  writes = [];
});

const kube = (options: Partial<KubeOptions> = {}) =>
  cp.cluster.kube({ fieldManager: 'test', onWrite: (write) => writes.push(write), ...options });
const configMap = (data: Record<string, string> = { a: '1' }, name = 'map') => ({
  ...CONFIG_MAP,
  metadata: { namespace, name },
  data,
});
const custom = (kind = 'Widget') => ({
  apiVersion: 'example.com/v1',
  kind,
  metadata: { namespace, name: 'w' },
  spec: { n: 0 },
});
const secret = (fields: object) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { namespace, name: 's' },
  ...fields,
});
const deployment = (container: object = {}, app = 'web') => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { namespace, name: 'web' },
  spec: {
    selector: { matchLabels: { app } },
    template: {
      metadata: { labels: { app } },
      spec: { containers: [{ name: 'web', image: 'web', ports: [{ containerPort: 80 }], ...container }] },
    },
  },
});
const env = (...names: string[]) => ({ env: names.map((name) => ({ name, value: name })) });
const failure = (call: Promise<unknown>) =>
  call.then(
    () => expect.unreachable('the call succeeded'),
    (error: unknown) => {
      if (!isKubeError(error)) throw error;
      return error;
    },
  );
const dataOf = async (name = 'map') => (await kube().get({ ...CONFIG_MAP, namespace, name }))?.data;

/** Every request but the reads, dry runs included. */
async function sentDuring(work: () => Promise<unknown>) {
  const since = cp.audit.mark();
  await work();
  return (await cp.audit.requests({ since })).filter(({ verb }) => !['get', 'list'].includes(verb));
}

describe('reading', () => {
  it('tells an absent object from a kind that is not, or no longer, installed', async () => {
    const ref = refOf(custom('Fleeting'));
    expect((await failure(kube().get(ref))).reason).toBe('KindMissing');
    await cp.installCrds(crd('Fleeting'));
    expect(await kube().get(ref)).toBeUndefined();
    await cp.kubectl(['delete', 'crd', 'fleetings.example.com']);
    await eventually(() => expect(kube().get(ref)).rejects.toMatchObject({ reason: 'KindMissing' }));
    await eventually(async () => (await kube().discover(ref)) === undefined);
    expect((await failure(kube().list({ apiVersion: 'v1', kind: 'pods' }))).message).toContain('did you mean Pod?');
  });

  it.each(['', '..', 'a/b', '%2e%2e', undefined])('refuses %j as a name or a namespace', async (bad) => {
    const sent = await sentDuring(async () => {
      for (const ref of [
        { namespace, name: bad as string },
        { namespace: bad, name: 'map' },
      ]) {
        expect((await failure(kube().delete({ ...CONFIG_MAP, ...ref, uid: 'u' }))).reason).toBe('Invalid');
      }
    });
    expect(sent).toEqual([]);
  });

  it('keeps an odd name as text', async () => {
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'Role',
      metadata: { namespace, name: 'a:b?c#d é' },
    };
    const { object } = await kube().apply(role);
    await kube().record(object, { reason: 'Seen', message: 'hello' });
    expect((await kube().get(refOf(role)))?.metadata.name).toBe('a:b?c#d é');
    expect(writes.map(({ verb }) => verb)).toEqual(['create', 'record']);
  });

  it('lists across pages, with the kind filled in and no managedFields', async () => {
    for (let start = 0; start < 510; start += 10) {
      await Promise.all(Array.from({ length: 10 }, (_, n) => cp.kube.create(configMap({}, `m${start + n}`))));
    }
    const pages = await Array.fromAsync(cp.cluster.listPages({ ...CONFIG_MAP, namespace }));
    expect(pages.map(({ items }) => items.length)).toEqual([500, 10]);
    expect(pages[1]?.items[0]).toMatchObject(CONFIG_MAP);
    expect(pages[1]?.items[0]?.metadata).not.toHaveProperty('managedFields');
    expect(await kube().list({ ...CONFIG_MAP, namespace, labelSelector: labelSelector({ no: 'such' }) })).toEqual([]);
  });

  it('checks what it reads against a schema', async () => {
    await kube().apply(custom());
    const schema = z.object({ spec: z.object({ n: z.string() }) });
    expect((await failure(kube().get({ ...refOf(custom()), schema }))).message).toMatch(/^read Widget .*spec\.n/);
  });

  it('says which rule a refused call needs', async () => {
    const user = await cp.createUser('nobody', []);
    expect((await failure(user.kube.get(refOf(deployment())))).message).toContain(
      `grant { apiGroups: ["apps"], resources: [deployments], verbs: [get], namespace: ${namespace} }`,
    );
  });

  it('refuses every call once the run is aborted', async () => {
    const aborted = kube({ signal: AbortSignal.abort(new Error('timed out')) });
    expect(await sentDuring(() => expect(aborted.apply(configMap())).rejects.toThrow('timed out'))).toEqual([]);
  });
});

describe('apply', () => {
  it('creates, then sends nothing, then shows what changed', async () => {
    expect((await kube().apply(deployment(env('A', 'B')))).action).toBe('created');
    expect(await sentDuring(() => kube().apply(deployment(env('A', 'B'))))).toEqual([]);
    expect((await kube().apply(deployment(env('B', 'A')))).action).toBe('configured');
    const { action, object } = await kube().apply(deployment(env('B')));
    expect(action).toBe('configured');
    expect(writes.at(-1)).toMatchObject({ target: refOf(object), resourceVersion: object.metadata.resourceVersion });
    expect(writes.at(-1)?.diff).toMatch(/^- +- name: A$/m);
  });

  it('only asks the server when it normalises a value', async () => {
    const manifest = deployment({ resources: { limits: { cpu: '0.5' } } });
    await kube().apply(manifest);
    expect(await sentDuring(() => kube().apply(manifest))).toMatchObject([{ dryRun: true }]);
  });

  it("undoes drift, keeps others' fields, and sees a change to owners or finalizers alone", async () => {
    const { object } = await kube().apply(configMap());
    await cp.kube.patch(object, { data: { a: 'drift', theirs: 'x' } });
    await kube().apply(configMap());
    expect(await dataOf()).toEqual({ a: '1', theirs: 'x' });
    const owner = ownerReference((await kube().apply(custom())).object);
    for (const extra of [{ ownerReferences: [owner] }, { finalizers: ['example.com/x'] }]) {
      const manifest = { ...configMap(), metadata: { namespace, name: 'map', ...extra } };
      expect((await kube().apply(manifest)).action).toBe('configured');
      expect(await sentDuring(() => kube().apply(manifest))).toEqual([]);
    }
  });

  it('takes a copy of a stored object', async () => {
    const { object } = await kube().apply(configMap());
    const copy = { ...object, metadata: { ...object.metadata, name: 'copy' } };
    expect((await kube().apply(copy)).action).toBe('created');
    expect((await kube().apply(copy)).action).toBe('unchanged');
  });

  it('tells an immutable field from an invalid one, and deletes nothing', async () => {
    const { object } = await kube().apply(deployment());
    expect((await failure(kube().apply(deployment({}, 'other')))).reason).toBe('Immutable');
    expect((await failure(kube().apply(deployment({ name: 'field is immutable' })))).reason).toBe('Invalid');
    expect((await failure(kube().apply(deployment({ imgae: 'typo' })))).reason).toBe('Invalid');
    expect(await kube().get(refOf(object))).toEqual(object);
  });

  it('leaves an existing object to create, without a request that writes', async () => {
    await kube().create(configMap());
    expect(await sentDuring(() => kube().create(configMap({ a: '2' })))).toEqual([]);
  });
});

describe('Secrets', () => {
  const LEAK = /hunter|aHVudGVy/;

  it('compares stringData with what is stored, and shows no value', async () => {
    const told: string[] = [];
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{"stringData":{"a":"hunter1"}}' };
    const first = secret({
      metadata: { namespace, name: 's', annotations },
      stringData: { a: 'hunter1', b: 'hunter2' },
    });
    const { object } = await kube({ onSecret: (value) => told.push(value) }).apply(first);
    expect(await sentDuring(() => kube().apply(first))).toEqual([]);
    expect(await sentDuring(() => kube().patch(object, { stringData: { a: 'hunter1' } }))).toEqual([]);
    const changed = await kube().apply(secret({ stringData: { a: 'hunter3' } }));
    expect(changed.object.data).toEqual({ a: btoa('hunter3') });
    await kube().delete(changed.object);
    expect(writes[1]?.diff).toContain('+  a: (hidden, changed)');
    expect(JSON.stringify(writes)).not.toMatch(LEAK);
    expect(told).toContain('hunter2');
  });

  it('hides the diff and the refused values of a confidential object', async () => {
    const apply = (container: object) => kube().apply(deployment(container), { confidential: true });
    await apply(env('hunter1'));
    expect(writes).toMatchObject([{ verb: 'create', diff: '(hidden)' }]);
    for (const container of [{ name: 'hunter 2' }, { image: ['hunter2'] }]) {
      const { message, causes } = await failure(apply(container));
      expect(message).toContain('containers');
      expect(JSON.stringify([message, causes])).not.toMatch(LEAK);
    }
  });

  it('keeps values out of errors', async () => {
    const { object } = await kube().apply(secret({ stringData: { a: 'hunter1' } }));
    for (const call of [
      () => kube().apply(secret({ data: { a: 'hunter 2!' } })),
      () => kube().apply(secret({ stringData: { a: ['hunter2'] } })),
      () => kube().patch(object, { unknown: true }),
      () => kube().patch(object, { type: 5 }),
      () => kube().patch(object, [{ op: 'add', path: '/data/b', value: 'hunter 2!' }]),
    ]) {
      const { reason, message, causes } = await failure(call());
      expect(reason).toBe('Invalid');
      expect(JSON.stringify([message, causes])).not.toMatch(LEAK);
    }
  });
});

describe('changing an object', () => {
  it('sends no patch that changes nothing', async () => {
    const { object } = await kube().apply(configMap());
    const sent = await sentDuring(async () => {
      await kube().patch(object, { data: { a: '1' }, metadata: { labels: { gone: null } } });
      await kube().patch(object, [{ op: 'replace', path: '/data/a', value: '1' }]);
      await kube().removeFinalizer(object, 'example.com/x');
    });
    expect(sent).toEqual([]);
  });

  it('honours ifUnchanged and a failed test', async () => {
    const { object } = await kube().apply(configMap());
    await kube().patch(object, { data: { a: '2' } }, { ifUnchanged: true });
    expect((await failure(kube().patch(object, { data: { a: '3' } }, { ifUnchanged: true }))).reason).toBe('Conflict');
    expect((await failure(kube().patch(object, [{ op: 'test', path: '/data/a', value: '1' }]))).reason).toBe(
      'Conflict',
    );
    expect(await kube().delete(object, { ifUnchanged: true })).toBe('changed');
    expect(await dataOf()).toEqual({ a: '2' });
  });

  it('never touches a namesake', async () => {
    const { object: old } = await kube().apply(custom());
    expect([await kube().delete(refOf(custom())), await kube().delete(old)]).toEqual(['deleted', 'absent']);
    const { object } = await kube().apply(custom());
    expect(await kube().delete(old)).toBe('changed');
    expect((await failure(kube().setStatus(old, { x: 1 }))).reason).toBe('NotFound');
    expect((await failure(kube().setStatus(old, { x: 1 }, { ifUnchanged: true }))).reason).toBe('NotFound');
    expect(await kube().addFinalizer(old, 'example.com/x')).toBe(false);
    expect(await kube().get(refOf(object))).toEqual(object);
  });

  it('counts each of many racing and repeated edits once', async () => {
    const { object } = await kube().apply(configMap({ n: '0' }));
    const count = (key: number) =>
      kube({ idempotencyKey: `key-${key % 8}` }).edit(
        { ...refOf(object), ...CONFIG_MAP },
        ({ data }) => ({ data: { n: String(Number(data?.n) + 1) } }),
        { once: true },
      );
    await Promise.all(Array.from({ length: 16 }, (_, key) => count(key)));
    expect(await dataOf()).toEqual({ n: '8' });
  });

  it.each(['Widget', 'Plain'])('sets the status and conditions of a %s', async (kind) => {
    const ref = refOf((await kube().apply(custom(kind))).object);
    const old = { type: 'Ready', status: 'True', reason: 'Old', lastTransitionTime: '2020-01-01T00:00:00Z' };
    await kube().setStatus(ref, { phase: 'Up', conditions: [old] });
    const fine = { type: 'Ready', status: 'True', reason: 'Fine' } as const;
    const { object } = await kube().setCondition(ref, fine);
    expect(object.status).toMatchObject({ phase: 'Up', conditions: [{ ...old, ...fine }] });
    expect(await sentDuring(() => kube().setStatus(ref, { phase: 'Up' }))).toEqual([]);
    expect(await sentDuring(() => kube().setCondition(ref, fine))).toEqual([]);
    expect(JSON.stringify(await kube().setCondition(ref, { ...fine, status: 'False' }))).not.toContain('2020-01-01');
  });

  it('scales through the subresource', async () => {
    const { object } = await kube().apply(deployment());
    await kube().patch(object, { spec: { replicas: 3 } }, { subresource: 'scale' });
    expect((await kube().get(refOf(object)))?.spec).toMatchObject({ replicas: 3 });
  });

  it("keeps others' finalizers, and adds none to an object that is going", async () => {
    const { object } = await kube().apply(configMap());
    await Promise.all(['example.com/a', 'example.com/b'].map((name) => kube().addFinalizer(object, name)));
    await kube().delete(object);
    expect(await kube().addFinalizer(object, 'example.com/c')).toBe(false);
    await kube().removeFinalizer(object, 'example.com/a');
    expect((await kube().get(refOf(object)))?.metadata.finalizers).toEqual(['example.com/b']);
    await kube().removeFinalizer(object, 'example.com/b');
    expect(await dataOf()).toBeUndefined();
  });

  it('records a notice once, where kubectl describe finds it', async () => {
    await kube().apply(configMap());
    const record = () =>
      kube({ redact: (text) => text.replace('hunter2', '***') }).record(refOf(configMap()), {
        reason: 'Kept',
        message: 'it is hunter2',
      });
    await record();
    expect(await sentDuring(record)).toEqual([]);
    expect(await cp.kubectl(['describe', 'configmap', 'map', '-n', namespace])).toMatch(/Kept.*it is \*\*\*/);
  });
});

describe('a dry run', () => {
  it('shows every write and stores none', async () => {
    const { object } = await cp.kube.apply(custom());
    const pod = await cp.kube.create({
      apiVersion: 'v1',
      kind: 'Pod',
      metadata: { namespace, name: 'p' },
      spec: deployment().spec.template.spec,
    });
    const dry = kube({ dryRun: true });
    const since = cp.audit.mark();
    await dry.create(configMap());
    await dry.apply({ ...custom(), spec: { n: 1 } });
    await dry.patch(object, { spec: { n: 2 } });
    await dry.setStatus(object, { phase: 'Up' });
    await dry.record(object, { reason: 'Seen', message: 'hello' });
    await dry.evict(pod.object);
    await dry.delete(object);
    expect(writes.map(({ verb }) => verb)).toEqual([
      'create',
      'update',
      'update',
      'status',
      'record',
      'evict',
      'delete',
    ]);
    expect(writes.filter(({ dryRun, diff }) => !dryRun || !diff.startsWith('@@'))).toEqual([]);
    expect(await cp.audit.writes({ since })).toEqual([]);
    expect(await Promise.all([dry.get(refOf(object)), dry.get(refOf(pod.object))])).toEqual([object, pod.object]);
  });

  it('builds on a namespace and a CRD that it only pretended to make', async () => {
    const dry = kube({ dryRun: true });
    namespace = 'imagined';
    expect((await failure(dry.apply(configMap()))).reason).toBe('NotFound');
    await dry.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    await dry.apply(crd('Imagined'));
    await dry.apply(configMap());
    await dry.setStatus((await dry.apply(custom('Imagined'))).object, { phase: 'Up' });
    expect(writes.map(({ verb }) => verb)).toEqual(['create', 'create', 'create', 'create', 'status']);
  });

  it('can be asked for one call, which is not reported', async () => {
    expect((await kube().create(configMap(), { dryRun: true })).action).toBe('created');
    expect([await dataOf(), writes]).toEqual([undefined, []]);
  });
});
