import { Busy } from '../../../functions/provider-install/cluster/lock.ts';
import { describeInstance, labelOf } from '../../../functions/provider-install/provider.ts';
import { maskOf } from '../../../functions/provider-install/release/mask.ts';
import { PROVIDER_INSTALL } from '../../../functions/provider-install/resource.ts';
import type { Session } from '../../../functions/provider-install/session.ts';
import { readiness } from '../../../shared/kube/readiness.ts';
import { RefusedError } from '../../../shared/support/errors.ts';
import { providerInstallCrd } from '../../manifests/crds.ts';
import { installCrds } from '../../manifests/install.ts';
import { carryOut, failure, patiently, type Patience } from './carry-out.ts';
import { deploymentsOf, isAvailable } from './list.ts';
import { checkQueue, type Asked, type Item } from './queue.ts';
import { configMapOf, record, sweep } from './record.ts';
import type { LocalRelease } from './repository.ts';

async function checkAndRecord(session: Session, releases: LocalRelease[], asked: Asked): Promise<Item[]> {
  const { kube, namespace } = session;
  const items = await checkQueue(session, releases, asked);
  for (const item of items) configMapOf(item, namespace);
  for (const created of await installCrds(kube, { crds: [providerInstallCrd], namespace }))
    session.progress(`created ${created}`);
  // The core comes last, so that a service finds the other providers' upgrades when it judges the core's.
  for (const item of items.toReversed()) await record(session, item);
  return items;
}

async function installOne(session: Session, { request, resource: earlier }: Item, patience: Patience): Promise<void> {
  const { kube, namespace } = session;
  const name = request.managedBy;
  session.progress(`checking ${describeInstance(request)}`);
  const outcome = await carryOut(session, name, patience);
  const resource = await kube.get({ ...PROVIDER_INSTALL, namespace, name });
  if (outcome.phase === 'Refused' && resource && !earlier && !resource.status?.claim) {
    // It has lost a race. Left there, it would be installed unasked on the day that the winner is deleted.
    if ((await kube.delete(resource, { ifUnchanged: true })) === 'deleted') await sweep(session, name);
  }
  if (outcome.phase !== 'Installed') throw failure(name, outcome);
  if (resource?.spec.version !== request.version)
    throw new RefusedError(`${name} was changed by somebody else meanwhile: ${outcome.message}`);
  await sweep(session, name, resource.spec);
  session.progress(outcome.message);
}

async function untilAvailable(session: Session, { request, variables }: Item, patience: Patience): Promise<void> {
  const mask = maskOf([...variables.values()]);
  await patiently(session, patience, async () => {
    const pending = (await deploymentsOf(session.kube, request)).find((deployment) => !isAvailable(deployment));
    if (pending)
      throw new Busy(mask(`waiting for the Deployment ${pending.metadata.name}: ${readiness(pending).reason}`));
  });
  session.progress(`${labelOf(request)} is available`);
}

export async function installAll(session: Session, releases: LocalRelease[], asked: Asked & Patience): Promise<void> {
  const items = await patiently(session, asked, () => checkAndRecord(session, releases, asked));
  for (const item of items) await installOne(session, item, asked);
  if (asked.wait) for (const item of items) await untilAvailable(session, item, asked);
}
