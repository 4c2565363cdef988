import { OPERATION } from 'onkube';
import { cloudEvent, eventually } from 'onkube/testing';
import { describe, expect, test } from 'vitest';
import { operationCrd } from '../../../shared/operations/crd.ts';
import { prune } from '../../../shared/operations/prune.ts';
import { useControlPlane } from '../../support/index.ts';
import { handlerSource, serviceFile, serviceForTest } from '../../support/service-files.ts';
import { act, REFUSE, setStage } from './stage.ts';

const cp = useControlPlane({ crds: [operationCrd] });

describe('starting', () => {
  test('from a handler makes nothing new on a repeat, even once the Operations are pruned', async () => {
    const stage = await setStage(cp);
    const event = cloudEvent({ type: 'com.example.plan', data: [{ steps: [act('a')] }, { steps: [act('b')] }] });
    const deliver = async () => {
      const service = await stage.start();
      await service.post(event);
      const run = await eventually(async () => (await service.runs({ function: 'planner' }))[0] ?? false);
      await eventually(async () => (await stage.list()).every(({ status }) => status?.finishedAt && !status.outbox));
      const started = (await service.run(run.id)).result as { action: string }[];
      await service.stop();
      return started.map(({ action }) => action);
    };
    expect(await deliver()).toEqual(['created', 'created']);
    expect(await deliver()).toEqual(['exists', 'exists']);
    await prune(cp.kube, stage.namespace, 0);
    expect(await deliver()).toEqual(['pruned', 'pruned']);
    expect(await stage.list()).toEqual([]);
    expect(stage.called().sort()).toEqual(['a', 'b']);
  });

  test('a service prunes what ended more than its retention ago', async () => {
    const stage = await setStage(cp);
    for (const [name, finishedAt] of [
      ['old', '2020-01-01T00:00:00Z'],
      ['new', new Date().toISOString()],
    ] as const) {
      await cp.kube.setStatus((await stage.create(name, { steps: [act('a')] })).object, {
        phase: 'Completed',
        finishedAt,
      });
    }
    const service = await stage.start();
    await eventually(async () => (await stage.get('old')) === undefined && service.waiting() === 0);
    expect(await stage.get('new')).toBeDefined();
  });

  test('happens neither in another namespace nor in a dry run', async () => {
    const [stage, elsewhere] = [await setStage(cp), await setStage(cp)];
    await elsewhere.create('plan', { steps: [act('foreign')] });
    await stage.create('plan', { steps: [act('a')] });
    const dry = await stage.start({ dryRun: true });
    await dry.post(cloudEvent({ type: 'com.example.reboot', data: { node: 'a' } }));
    await eventually(async () => (await dry.runs()).filter(({ outcome }) => outcome === 'done').length >= 2);
    await dry.stop();
    expect((await stage.list()).map(({ status }) => status)).toEqual([undefined]);
    await stage.start();
    await stage.reaches('plan', 'Completed');
    expect(stage.called()).toEqual(['a']);
    expect((await elsewhere.get('plan'))?.status).toBeUndefined();
  });

  test('a plan for 1,000 nodes fits, and its status stays small', async () => {
    const stage = await setStage(cp);
    await stage.start();
    const nodes = Array.from({ length: 1000 }, (_, index) => ({ name: `ip-10-0-${index}.eu-west-1.compute.internal` }));
    const steps = ['drain', 'restart', 'taint', 'uncordon', 'endpoints', 'untaint'].map((id) =>
      act(id, { input: { node: '${{ item.name }}' } }),
    );
    stage.script.reply = () => (stage.calls.length > 7 ? REFUSE : undefined);
    await stage.create('plan', { steps: [{ id: '/nodes', forEach: nodes, steps }] });
    const { status } = await stage.reaches('plan', 'Failed');
    expect(status).toMatchObject({ done: '7/6000', step: `/nodes/${nodes[1]?.name}/restart` });
    expect(JSON.stringify(status).length).toBeLessThan(5000);
  });
});

test('a loop that passes through Operations is stopped by its hop count', async () => {
  const namespace = await cp.createNamespace();
  const events = [{ start: {} }, { cloudevent: { type: 'dev.onkube.operation.completed' } }];
  const functions = { act: { handler: 'h.ts', events: [{ step: {} }] }, again: { events, steps: [act('only')] } };
  const files = { 'h.ts': handlerSource('handle() {}') };
  const service = await serviceForTest(serviceFile(functions, { files, provider: { namespace } }), {
    controlPlane: cp,
  });
  await expect
    .poll(() => service.deadLetters())
    .toMatchObject([{ function: 'again', error: expect.stringContaining('a loop') }]);
  expect(await cp.kube.list({ ...OPERATION, namespace })).toHaveLength(17);
});
