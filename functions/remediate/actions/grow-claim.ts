import { bytesIn, type ObjectOf } from 'onkube';
import { skip, type Decision } from '../decision.ts';
import type { CLAIM, STORAGE_CLASS } from '../kinds.ts';
import type { SettingsOf } from '../settings.ts';

const MEBIBYTE = 2 ** 20;

function sizeText(bytes: number): string {
  const mebibytes = Math.ceil(bytes / MEBIBYTE);
  return mebibytes % 1024 === 0 ? `${mebibytes / 1024}Gi` : `${mebibytes}Mi`;
}

export function growClaim(
  { spec, status }: ObjectOf<typeof CLAIM>,
  storageClass: ObjectOf<typeof STORAGE_CLASS> | undefined,
  { by, max }: SettingsOf<'grow-claim'>,
): Decision {
  // A volume can be larger than was asked for, and it is the volume that is filling up.
  const capacity = status?.capacity?.storage;
  if (status?.phase !== 'Bound' || capacity === undefined) return skip('Unsuitable', 'it is not bound');
  const [bytes, requested] = [bytesIn(capacity), spec?.resources?.requests?.storage];
  if (bytesIn(requested) > bytes) return skip('AlreadyDone', `it is already growing to ${String(requested)}`);
  if (bytes >= bytesIn(max)) return skip('AtBound', `it holds ${capacity}, and the cap is ${max}`);
  if (!storageClass?.allowVolumeExpansion) return skip('Unsuitable', 'its storage class does not allow expansion');

  const wanted = sizeText(bytes + (by.endsWith('%') ? (bytes * Number.parseInt(by)) / 100 : bytesIn(by)));
  const storage = bytesIn(wanted) < bytesIn(max) ? wanted : max;
  return { type: 'edit', what: `grow from ${capacity} to ${storage}`, spec: { resources: { requests: { storage } } } };
}
