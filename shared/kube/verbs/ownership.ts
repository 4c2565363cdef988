// Reads `managedFields`, where `f:name` is a field, `k:{…}` a list item by its key, and `v:…` a member of a set.
import { isDeepStrictEqual } from 'node:util';
import { isRecord } from '../../support/records.ts';
import type { AnyObject, Manifest } from '../objects.ts';
import { fieldsOf } from './merge-patch.ts';

type Owned = [path: string, below: unknown][];

function ownsValue(fields: unknown, wanted: unknown, live: unknown): boolean {
  const owned = Object.entries(fieldsOf(fields)).filter(([path]) => path !== '.');
  if (owned.length === 0) return isDeepStrictEqual(wanted, live);
  if (Array.isArray(wanted) && Array.isArray(live)) return ownsItems(owned, wanted, live);
  return isRecord(wanted) && isRecord(live) && ownsFields(owned, wanted, live);
}

function ownsFields(owned: Owned, wanted: Record<string, unknown>, live: Record<string, unknown>): boolean {
  return (
    owned.length === Object.keys(wanted).length &&
    owned.every(([path, below]) => {
      const name = path.slice(2);
      return path.startsWith('f:') && Object.hasOwn(wanted, name) && ownsValue(below, wanted[name], live[name]);
    })
  );
}

/** A manifest may leave out a part of a key that has a default, such as a port's protocol. */
function indexOf(path: string, items: unknown[]): number {
  const key: unknown = /^[kv]:/.test(path) ? JSON.parse(path.slice(2)) : undefined;
  const matches = (item: unknown): boolean =>
    path.startsWith('k:')
      ? Object.entries(fieldsOf(key)).every(([name, value]) => (fieldsOf(item)[name] ?? value) === value)
      : item === key;
  const index = items.findIndex(matches);
  return index === items.findLastIndex(matches) ? index : -1;
}

function ownsItems(owned: Owned, wanted: unknown[], live: unknown[]): boolean {
  const pairs = owned
    .map(([path, below]) => ({ below, inWanted: indexOf(path, wanted), inLive: indexOf(path, live) }))
    .sort((a, b) => a.inWanted - b.inWanted);
  return (
    pairs.length === wanted.length &&
    pairs.every(
      ({ below, inWanted, inLive }, position) =>
        inWanted === position &&
        inLive > (pairs[position - 1]?.inLive ?? -1) &&
        ownsValue(below, wanted[inWanted], live[inLive]),
    )
  );
}

/**
 * True only if the manager owns exactly the manifest's fields and they have the manifest's values, in which case an
 * apply would change nothing. False proves nothing: the server may have filled in defaults.
 */
export function isAlreadyApplied(manifest: Manifest, live: AnyObject, manager: string): boolean {
  const entry = live.metadata.managedFields?.find(
    (candidate) => candidate.manager === manager && candidate.operation === 'Apply' && !candidate.subresource,
  );
  if (entry && entry.apiVersion !== manifest.apiVersion) return false;
  const { apiVersion: _version, kind: _kind, metadata: named, ...content } = manifest;
  const { name: _name, namespace: _namespace, ...metadata } = named;
  const wanted = Object.keys(metadata).length > 0 ? { ...content, metadata } : content;
  return ownsFields(Object.entries(fieldsOf(entry?.fieldsV1)), wanted, live);
}
