// A plan of no-op steps, beside the status writes that any durable plan needs.
import { OPERATION, type Operation } from 'onkube';
import { operationCrd } from '../../../shared/operations/crd.ts';
import { controlPlane, untilIdle, watchersOf } from '../cluster.ts';
import { now } from '../contender.ts';
import { alternate, judge, show } from '../figures.ts';

const STEPS = 23;
const steps = Array.from({ length: STEPS }, (_, at) => ({ id: `step-${at}`, function: 'step' }));

let made = 0;
async function createOperation(namespace: string) {
  const { kube } = await controlPlane();
  const name = `plan-${made++}`;
  await kube.create({ ...OPERATION, metadata: { namespace, name }, spec: { steps } });
  return (await kube.get({ ...OPERATION, namespace, name }))!;
}

async function carriedOut(namespace: string): Promise<number> {
  const { cluster } = await controlPlane();
  const startedAt = now();
  const { resourceVersion, name } = (await createOperation(namespace)).metadata;
  const query = { ...OPERATION, namespace, fieldSelector: `metadata.name=${name}` };
  const options = { resourceVersion, idleTimeoutMs: 60_000, signal: AbortSignal.timeout(60_000) };
  for await (const events of cluster.watch(query, options)) {
    const phases = events.map((event) => 'object' in event && (event.object as unknown as Operation).status?.phase);
    if (phases.includes('Completed')) return now() - startedAt;
  }
  throw new Error(`${name} did not complete`);
}

async function bareWrites(namespace: string): Promise<number> {
  const { kube } = await controlPlane();
  const operation = await createOperation(namespace);
  const startedAt = now();
  for (const { id } of steps) await kube.patch(operation, { status: { step: id } }, { subresource: 'status' });
  return now() - startedAt;
}

export async function operation(rounds: number): Promise<void> {
  const plane = await controlPlane();
  await plane.installCrds(operationCrd);
  const [own, other] = [await plane.createNamespace(), await plane.createNamespace()];
  await using service = (await watchersOf(own)).onkube(undefined, 'steps.yaml');
  const afterIdle = (measure: () => Promise<number>) => () => untilIdle(service).then(measure);
  const samples = await alternate(2 * rounds + 1, {
    onkube: afterIdle(() => carriedOut(own)),
    'bare status writes': afterIdle(() => bareWrites(other)),
  });
  const times = show(`an Operation: milliseconds for ${STEPS} no-op steps`, samples);
  judge('onkube / bare status writes', times.onkube! / times['bare status writes']!, { atMost: 10 });
}
