// Deleting a cluster's claims with it. Nothing here reads more of the spec than one flag, so an invalid one will do.
import type { Kube } from 'onkube';
import { z } from 'zod';
import { GROUP_LABEL, isOwnedBy, isStatefulSet, isTerminating, type Claim, type Druid } from './kinds.ts';
import { observe, type Observed } from './observe.ts';
import { placeOf, replacementOf } from './plan/growth.ts';
import { mounts } from './plan/orphans.ts';

/** The operator's own, so that either program can finish what the other began. */
export const FINALIZER = 'deletepvc.finalizers.druid.apache.org';

const keepingClaims = z.object({ disablePVCDeletionFinalizer: z.literal(true) });

export const keepsClaims = (druid: Druid): boolean => keepingClaims.safeParse(druid.spec).success;
export const hasFinalizer = ({ metadata }: Druid, name = FINALIZER): boolean =>
  metadata.finalizers?.includes(name) ?? false;

/** After `kubectl delete --cascade=orphan` the workloads live on without an owner, and need their claims. */
const outlives = (claim: Claim, { foreignWorkloads }: Observed): boolean =>
  foreignWorkloads.some((workload) => placeOf(claim, workload) ?? mounts(workload.spec?.template.spec, claim));

async function deleteClaims(kube: Kube, druid: Druid, observed: Observed): Promise<string[]> {
  // A StatefulSet would make its claims again. Everything else goes with its owner.
  for (const statefulSet of observed.workloads.filter(isStatefulSet)) await kube.delete(statefulSet);
  const claims = observed.claims.filter((claim) => !isTerminating(claim) && !outlives(claim, observed));
  for (const claim of claims) await kube.delete(claim);
  const names = claims.map(({ metadata }) => metadata.name);
  if (names.length > 0) await kube.record(druid, { reason: 'ClaimsDeleted', message: `Deleted ${names.join(', ')}` });
  return names;
}

/** The garbage collector would delete a claim that the resource owns. */
async function disownClaims(kube: Kube, druid: Druid, { claims }: Observed): Promise<void> {
  for (const claim of claims.filter((one) => isOwnedBy(one, druid))) {
    await kube.patch(claim, { metadata: { ownerReferences: null } });
  }
}

/** Once the resource asks to keep its claims, nothing may be left that would delete them. */
export async function releaseClaims(kube: Kube, druid: Druid): Promise<void> {
  await disownClaims(kube, druid, await observe(kube, druid));
  await kube.removeFinalizer(druid, FINALIZER);
}

/** While volumes grow, one StatefulSet's pods have no owner that would take them along. */
async function deleteOwnerlessPods(kube: Kube, druid: Druid, { pods }: Observed): Promise<void> {
  const replaced = replacementOf(druid)?.metadata.name;
  if (replaced === undefined) return;
  for (const pod of pods.filter(({ metadata }) => metadata.labels?.[GROUP_LABEL] === replaced)) await kube.delete(pod);
}

/** Lets a deleted resource go, and returns the names of the claims that went with it. */
export async function finalize(kube: Kube, druid: Druid): Promise<string[]> {
  if (!hasFinalizer(druid)) return [];
  let deleted: string[] = [];
  if (!hasFinalizer(druid, 'orphan')) {
    const observed = await observe(kube, druid);
    if (keepsClaims(druid)) await disownClaims(kube, druid, observed);
    else deleted = await deleteClaims(kube, druid, observed);
    await deleteOwnerlessPods(kube, druid, observed);
  }
  await kube.removeFinalizer(druid, FINALIZER);
  return deleted;
}
