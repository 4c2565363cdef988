// How every kind but the workloads is brought up to date. Its rendered part is replaced whole rather than applied, so
// that a field which the operator once wrote goes when the resource drops it.
import { bytesIn, type KubeObject, type Manifest, type ObjectOf } from 'onkube';
import type { Operation } from 'rfc6902';
import type { Change } from '../changes.ts';
import { CLAIM, CONFIG_MAP, isTerminating, SERVICE, type Claim } from '../kinds.ts';
import type { Wanted } from '../render/wanted.ts';
import { sizeOf } from './growth.ts';
import { isUpToDate, metadataPatch, set, stamped } from './stamp.ts';

type Service = Pick<ObjectOf<typeof SERVICE>, 'spec'>;

/** The API server itself keeps the node ports that it gave out. */
function servicePatch({ spec: has }: Service, { spec }: Service): Operation[] {
  const keepsAddress = has?.type !== 'ExternalName' && spec?.type !== 'ExternalName';
  const address = keepsAddress && { clusterIP: has?.clusterIP, clusterIPs: has?.clusterIPs };
  const balancer = spec?.type === 'LoadBalancer' && { loadBalancerClass: has?.loadBalancerClass };
  return [set('/spec', { ...balancer, ...spec, ...address })];
}

/** Of a claim's spec only the size can change, and only upwards. */
function claimPatch(live: Claim, wanted: Manifest & Pick<Claim, 'spec'>): Operation[] {
  const grows = bytesIn(sizeOf(wanted)) > bytesIn(sizeOf(live));
  return [
    set('/metadata/ownerReferences', wanted.metadata.ownerReferences),
    ...(grows ? [set('/spec/resources/requests/storage', sizeOf(wanted))] : []),
  ];
}

function bodyPatch(live: KubeObject, wanted: Manifest): Operation[] {
  if (wanted.kind === CONFIG_MAP.kind) return [set('/data', wanted.data)];
  if (wanted.kind === SERVICE.kind) return servicePatch(live as Service, wanted as Service);
  if (wanted.kind === CLAIM.kind) return claimPatch(live as Claim, wanted);
  return [set('/spec', wanted.spec)];
}

export function changesFor({ field, manifest }: Wanted, live: KubeObject | undefined): Change[] {
  const wanted = stamped(manifest);
  if (!live) return [{ field, create: wanted }];
  if (isUpToDate(live, wanted) || isTerminating(live)) return [];
  return [{ field, target: live, patch: [...metadataPatch(live, wanted), ...bodyPatch(live, wanted)] }];
}
