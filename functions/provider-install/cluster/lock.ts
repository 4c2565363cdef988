// One worker at a time changes providers, be it a service or a command. A run that changes nothing takes no lock.
import { isKubeError, type Kube, type KubeObject } from 'onkube';
import type { Locked, Session } from '../session.ts';

const LEASE = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease' } as const;
const NAME = 'onkube-provider-install';
/** How long a killed worker holds up the next. */
const DURATION_SECONDS = 20;
const RENEW_AFTER_MS = 3000;

/** Another worker is at it, or has changed what this one had read. Start again shortly. */
export class Busy extends Error {
  override readonly name = 'Busy';
}

const heldBy = (worker: string) => ({
  holderIdentity: worker,
  leaseDurationSeconds: DURATION_SECONDS,
  // The API server takes exactly six fraction digits.
  renewTime: new Date().toISOString().replace('Z', '000Z'),
});

async function change(kube: Kube, lease: KubeObject, spec: object): Promise<KubeObject> {
  try {
    return (await kube.patch(lease, { spec }, { ifUnchanged: true })).object;
  } catch (error) {
    throw isKubeError(error, 'Conflict', 'NotFound') ? new Busy('another worker has taken the lock') : error;
  }
}

async function take({ kube, namespace, worker, hasEnded }: Session): Promise<KubeObject> {
  const metadata = { namespace, name: NAME };
  const lease = await kube.get({ ...LEASE, ...metadata });
  if (!lease) {
    const { action, object } = await kube.create({ ...LEASE, metadata, spec: heldBy(worker) });
    if (action !== 'created') throw new Busy('another worker has taken the lock');
    return object;
  }
  const { holderIdentity: holder, renewTime = '', leaseDurationSeconds = 0 } = lease.spec ?? {};
  const isFresh = Date.parse(renewTime) + leaseDurationSeconds * 1000 > Date.now();
  if (holder && holder !== worker && isFresh && !hasEnded?.(holder)) throw new Busy(`${holder} is changing providers`);
  return change(kube, lease, heldBy(worker));
}

export async function withLock<T>(session: Session, work: (locked: Locked) => Promise<T>): Promise<T> {
  if (session.dryRun) return work({ ...session, stillLocked: () => Promise.resolve() });
  let renewedAt = Date.now();
  let lease = await take(session);
  const stillLocked = async (): Promise<void> => {
    if (Date.now() - renewedAt < RENEW_AFTER_MS) return;
    renewedAt = Date.now();
    lease = await change(session.kube, lease, heldBy(session.worker));
  };
  try {
    return await work({ ...session, stillLocked });
  } finally {
    // If this fails the lock runs out by itself, and the work's own outcome matters more.
    await change(session.kube, lease, { holderIdentity: null }).catch(() => undefined);
  }
}
