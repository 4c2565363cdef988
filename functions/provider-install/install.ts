import { canonicalJson, isKubeError } from 'onkube';
import { INVENTORY, inventoryCrd, inventoryEntry } from './cluster/inventory.ts';
import type { Outcome, Status } from './cluster/status.ts';
import { applyComponent, failureOf, send, untilServed } from './cluster/write.ts';
import type { Plan } from './plan.ts';
import { describeInstance } from './provider.ts';
import type { Component } from './release/parse.ts';
import { FINALIZER, type ProviderInstall } from './resource.ts';
import type { Locked, Session } from './session.ts';
import { prune, stopPrevious } from './upgrade.ts';

const entryOf = ({ instance }: Plan): Component => ({ manifest: inventoryEntry(instance), variables: [] });

const isRecorded = ({ recorded, instance }: Plan): boolean =>
  recorded?.version === instance.version && recorded.watchedNamespace === instance.watchedNamespace;

export const installed = ({ instance }: Plan): Outcome => ({
  phase: 'Installed',
  reason: 'Installed',
  message: `${describeInstance(instance)} is installed`,
});

/** Whether there is nothing to write. Asks by dry runs at most. */
export async function isSettled(session: Session, { metadata, status }: ProviderInstall, plan: Plan): Promise<boolean> {
  const isClaimed = canonicalJson(status?.claim) === canonicalJson({ ...plan.claim, previousStopped: undefined });
  if (!isClaimed || !isRecorded(plan) || !metadata.finalizers?.includes(FINALIZER)) return false;
  for (const component of [...plan.toApply, entryOf(plan)]) {
    try {
      const { action, object } = await send(session, component, true);
      if (action !== 'unchanged' || object.metadata.deletionTimestamp) return false;
    } catch (error) {
      if (isKubeError(error, 'KindMissing', 'NotFound')) return false;
      throw failureOf(error, component, plan.mask);
    }
  }
  return true;
}

async function ensureInventory(session: Locked): Promise<void> {
  if (await session.kube.discover(INVENTORY)) return;
  await session.kube.create(inventoryCrd);
  await untilServed(session, INVENTORY);
}

/** Every step may be repeated. The inventory is written last, so until then a repeat knows that work remains. */
export async function install(session: Locked, plan: Plan, status: Status): Promise<void> {
  const { instance, recorded, claim, mask } = plan;
  const isUpgrade = recorded !== undefined && recorded.version !== instance.version;
  const phase = isUpgrade ? 'Upgrading' : 'Installing';
  const underWay: Outcome = { phase, reason: phase, message: `applying ${describeInstance(instance)}` };
  await status.addFinalizer(FINALIZER);
  if (canonicalJson(status.claim) !== canonicalJson(claim)) await status.report(underWay, claim);
  await ensureInventory(session);

  if (isUpgrade && !claim.previousStopped) {
    await stopPrevious(session, plan);
    await status.report(underWay, { ...claim, previousStopped: true });
  }
  for (const component of plan.toApply) await applyComponent(session, component, mask);
  if (recorded && !isRecorded(plan)) await prune(session, plan);
  await applyComponent(session, entryOf(plan), mask);
  await status.report(installed(plan), { ...claim, previousStopped: undefined });
}
