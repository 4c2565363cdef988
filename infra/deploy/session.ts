import type { Kube } from '../../shared/kube/kube.ts';
import type { AnyObject, Kind, Selection } from '../../shared/kube/objects.ts';
import { ignoring } from '../../shared/kube/errors.ts';

/** The same for all services, so that they agree on who owns the fields of the CRDs that they share. */
export const FIELD_MANAGER = 'onkube-deploy';

export interface Session {
  kube: Kube;
  /** Tells the user one line. */
  say: (line: string) => void;
  warn: (line: string) => void;
}

/** Of a kind that is not installed there are none. */
export async function listIfServed(kube: Kube, query: Omit<Kind, 'schema'> & Selection): Promise<AnyObject[]> {
  return (await kube.list(query).catch(ignoring('KindMissing'))) ?? [];
}
