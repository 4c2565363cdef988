// Compares what arrived with a record of the changes that was kept without onkube.
import type { Received } from '../../support/sink.ts';

export interface Change {
  name: string;
  uid: string;
  /** Absent for a delete. */
  version?: string;
}

export interface Evidence {
  /** In the order in which they were made. */
  changes: Change[];
  posted: { id: string; subject: string; acknowledged: boolean }[];
  attempts: Received[];
  accepted: Received[];
}

const nameOfChange = ({ name, uid, version }: Change) => `${name} ${uid} ${version ?? 'deleted'}`;

/** Names a delivery as the record does. */
function nameOf({ event }: Received): string {
  if (!event.type.startsWith('dev.onkube.resource.')) return event.id;
  const { name, uid, resourceVersion } = event.data.object.metadata;
  return nameOfChange({ name, uid, version: event.type.endsWith('.deleted') ? undefined : resourceVersion });
}

function* faultsOfDeliveries({ changes, posted, attempts }: Evidence) {
  const places = new Map(
    [...changes.map(nameOfChange), ...posted.map(({ id }) => id)].map((name, place) => [name, place]),
  );
  const ids = new Map<string, string>();
  const reached = new Map<string | undefined, number>();
  for (const received of attempts) {
    const name = nameOf(received);
    const { id, subject } = received.event;
    const place = places.get(name);
    if (place === undefined) yield `invented: ${name}`;
    else if (ids.has(name)) {
      if (ids.get(name) !== id) yield `repeated under another id: ${name}`;
    } else {
      if (place < (reached.get(subject) ?? 0)) yield `out of order: ${name}`;
      reached.set(subject, place);
      ids.set(name, id);
    }
  }
}

function* losses({ changes, posted, attempts, accepted }: Evidence) {
  const handled = new Set(accepted.map(nameOf));
  const seen = new Set(attempts.map(nameOf).map((name) => name.split(' ')[1]));
  for (const last of new Map(changes.map((change) => [change.uid, change])).values()) {
    const owed = last.version !== undefined || seen.has(last.uid);
    if (owed && !handled.has(nameOfChange(last))) yield `lost: ${nameOfChange(last)}`;
  }
  for (const { id, acknowledged } of posted) if (acknowledged && !handled.has(id)) yield `lost: ${id}`;
}

/** Every way in which the promise was broken. */
export const judge = (evidence: Evidence): string[] => [...faultsOfDeliveries(evidence), ...losses(evidence)];
