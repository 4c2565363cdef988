// What ties a run to the runs that it set off. A link is an event's id, or a version of an object. Links are stored.
import type { Envelope } from '../events/envelope.ts';
import { isResourceEvent } from '../events/resource-event.ts';
import { EventType } from '../events/types.ts';
import type { Write } from '../kube/kube.ts';

export interface RunLinks {
  cause: string | undefined;
  effects: string[];
}

/** A deletion gives no version back, and an object is deleted only once. */
const DELETION = 'deleted';

export function causeLink(event: Envelope): string | undefined {
  if (!isResourceEvent(event)) return event.id;
  const { uid, resourceVersion } = event.data.object.metadata;
  if (event.type === EventType.deleted || event.type === EventType.deleting) return `${uid}@${DELETION}`;
  // A start or a resync announces an old version again, which is not the doing of whoever wrote it.
  return event.type === EventType.existing ? undefined : `${uid}@${resourceVersion}`;
}

function writeLinks({ verb, target: { uid }, resourceVersion, dryRun }: Write): string[] {
  const version = verb === 'delete' || verb === 'evict' ? DELETION : resourceVersion;
  return dryRun || uid === undefined || version === undefined ? [] : [`${uid}@${version}`];
}

export function effectLinks({ writes, emitted }: { writes: Write[]; emitted: { id: string }[] }): string[] {
  return [...new Set([...writes.flatMap(writeLinks), ...emitted.map(({ id }) => id)])];
}
