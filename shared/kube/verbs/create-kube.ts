import type { KubeOptions } from '../cluster.ts';
import type { Api } from '../connection/api.ts';
import { ignoring } from '../errors.ts';
import type { ApplyOptions, Kube } from '../kube.ts';
import { apply, create } from './apply.ts';
import { remove } from './delete.ts';
import { addFinalizer, amendExisting, edit, removeFinalizer, setCondition } from './edits.ts';
import { get, list, typed } from './read.ts';
import { record } from './record.ts';
import type { Rehearsal } from './rehearsal.ts';
import { Session } from './session.ts';

export function createKube(api: Api, options: KubeOptions, rehearsal: Rehearsal | undefined): Kube {
  const session = new Session(api, options, rehearsal);
  const sessionFor = ({ dryRun, confidential }: ApplyOptions = {}): Session =>
    new Session(api, { ...options, confidential, ...(dryRun && { dryRun, onWrite: undefined }) }, rehearsal);
  return {
    get: (ref) => get(session, ref),
    list: (query) => list(session, query),
    apply: (manifest, how) => apply(sessionFor(how), manifest, how?.fieldManager ?? options.fieldManager),
    create: (manifest, how) => create(sessionFor(how), manifest),
    patch: (target, patch, how) => amendExisting(sessionFor(how), target, { ...how, plan: () => patch }),
    edit: (target, change, how) => edit(session, target, (live) => change(typed(target, live)), how),
    delete: (target, how) => remove(session, 'delete', target, how),
    evict: (pod, how) => remove(session, 'evict', pod, how),
    setStatus: (target, status, guard) =>
      amendExisting(session, target, { ...guard, subresource: 'status', plan: () => ({ status }) }),
    setCondition: (target, condition) => setCondition(session, target, condition),
    record: (target, notice) => record(session, target, notice),
    addFinalizer: (target, finalizer) => addFinalizer(session, target, finalizer),
    removeFinalizer: (target, finalizer) => removeFinalizer(session, target, finalizer),
    async discover(kind) {
      const resource = await session.resource(kind, true).catch(ignoring('KindMissing'));
      return resource && { plural: resource.plural, namespaced: resource.namespaced };
    },
  };
}
