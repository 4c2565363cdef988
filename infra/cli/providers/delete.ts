import { readInstalled, type Installed } from '../../../functions/provider-install/cluster/inventory.ts';
import { withLock } from '../../../functions/provider-install/cluster/lock.ts';
import {
  describeInstance,
  isSameInstance,
  isSameProvider,
  labelOf,
  selectorOf,
  type Placed,
} from '../../../functions/provider-install/provider.ts';
import { NAMESPACE } from '../../../functions/provider-install/release/objects.ts';
import type { Session } from '../../../functions/provider-install/session.ts';
import { checkRemoval, uninstall, type Removal } from '../../../functions/provider-install/uninstall.ts';
import { refOf } from '../../../shared/kube/references.ts';
import { RefusedError } from '../../../shared/support/errors.ts';
import { installCrds } from '../../manifests/install.ts';
import { carryOut, failure, patiently, type Patience } from './carry-out.ts';
import { namespaceOf, onlyInstance, resourceFor } from './queue.ts';
import { sweep } from './record.ts';
import type { Named } from './repository.ts';

export interface Deletion extends Patience {
  targetNamespace?: string | undefined;
  also: Removal['also'];
}

/** An earlier delete may have left the CRDs and the namespace, which can still be asked for. */
async function leftovers({ kube }: Session, provider: Named, deletion: Deletion): Promise<Placed | undefined> {
  if (!deletion.also.crds && !deletion.also.namespace) return undefined;
  const labelled = await kube.list({ ...NAMESPACE, labelSelector: selectorOf(provider) });
  const places = labelled.map(({ metadata }) => ({ ...provider, namespace: metadata.name }));
  return onlyInstance(places, provider, deletion.targetNamespace);
}

async function find(
  session: Session,
  provider: Named,
  deletion: Deletion,
  state: Installed,
): Promise<Placed | undefined> {
  const instance = onlyInstance(state.instances, provider, deletion.targetNamespace);
  if (instance && (provider.version ?? instance.version) !== instance.version)
    throw new RefusedError(`what is installed is ${describeInstance(instance)}, not ${String(provider.version)}`);
  const asked = state.installs.map((one) => ({ ...one.spec, namespace: namespaceOf(one) }));
  return instance ?? onlyInstance(asked, provider, deletion.targetNamespace) ?? leftovers(session, provider, deletion);
}

async function remove(session: Session, instance: Placed, deletion: Deletion, state: Installed): Promise<void> {
  const { kube, namespace } = session;
  const resource = resourceFor(state, instance);
  if (resource) {
    const { name } = resource.metadata;
    const { crds = null, namespace: withNamespace = null } = deletion.also;
    await kube.patch(refOf(resource), {
      spec: { onDelete: (crds ?? withNamespace) && { crds, namespace: withNamespace } },
    });
    // First, since nothing would lead a repeat to them once the resource is gone.
    await sweep(session, name);
    if (!resource.metadata.deletionTimestamp) await kube.delete(refOf(resource));
    const outcome = await carryOut(session, name, deletion);
    if (outcome.phase !== 'Deleted') throw failure(name, outcome);
    const isInstalled = state.inventory.some((entry) => isSameInstance(entry, instance));
    if (resource.status?.claim || !isInstalled) return;
  }
  // The lock is kept in the service's namespace, which a cluster that only clusterctl has touched lacks.
  await installCrds(kube, { crds: [], namespace });
  await patiently(session, deletion, () =>
    withLock(session, async (locked) => {
      const { instances } = await readInstalled(kube, namespace);
      await uninstall(locked, { instance, also: deletion.also, kinds: [] }, instances);
    }),
  );
}

/** The shared CRDs and webhooks pass to an instance that stays. */
async function handOver(session: Session, gone: Named, deletion: Deletion): Promise<void> {
  const { instances } = await readInstalled(session.kube, session.namespace);
  for (const sibling of instances.filter((instance) => isSameProvider(instance, gone))) {
    if (sibling.managedBy === undefined) {
      session.progress(`install ${describeInstance(sibling)} again, so that it takes the CRDs and webhooks over`);
      continue;
    }
    const outcome = await carryOut(session, sibling.managedBy, deletion);
    if (outcome.phase !== 'Installed') throw failure(sibling.managedBy, outcome);
  }
}

export async function deleteAll(session: Session, providers: Named[], deletion: Deletion): Promise<void> {
  const state = await readInstalled(session.kube, session.namespace);
  const found: Placed[] = [];
  for (const provider of providers.toReversed()) {
    const instance = await find(session, provider, deletion, state);
    if (instance) found.push(instance);
    else session.progress(`${labelOf(provider)} is not installed${deletion.targetNamespace ? ' there' : ''}`);
  }
  const staying = state.instances.filter((instance) => !found.some((gone) => isSameInstance(gone, instance)));
  for (const instance of found) await checkRemoval(session, { instance, also: deletion.also, kinds: [] }, staying);

  for (const [index, instance] of found.entries()) {
    // A shared namespace goes with the last of its providers.
    const isLast = found.findLastIndex(({ namespace }) => namespace === instance.namespace) === index;
    const also = { ...deletion.also, namespace: isLast ? deletion.also.namespace : undefined };
    await remove(session, instance, { ...deletion, also }, state);
    session.progress(`${labelOf(instance)} in the namespace ${instance.namespace} is deleted`);
  }
  // Also for what was gone already: an earlier command may have been stopped just before this.
  for (const provider of providers) await handOver(session, provider, deletion);
}
