import type { Context, KubeObject } from 'onkube';
import { RUN_LABEL, runOf } from './decide.ts';
import { skip, wait, type Effect, type Skip, type Wait } from './decision.ts';
import type { Settings } from './settings.ts';
import { stampOf } from './times.ts';

export interface Applied {
  type: 'applied';
  what: string;
  operation?: string;
}

const CHANGED = wait('200ms', 'it changed while it was being looked at');
const GONE = skip('Gone', 'it does not exist');
const REPEATED = skip('AlreadyDone', 'this was done for this alert before');

async function edit(
  target: KubeObject,
  { what, spec }: Extract<Effect, { type: 'edit' }>,
  { kube, config }: Context<Settings>,
): Promise<Applied | Skip | Wait> {
  const { resourceVersion } = target.metadata;
  const patch = { metadata: { annotations: { [stampOf(config.action)]: new Date().toISOString() } }, spec };
  const written = await kube.edit(
    target,
    (live) => (live.metadata.resourceVersion === resourceVersion ? patch : undefined),
    { once: true },
  );
  if (!written) return GONE;
  if (written.action !== 'unchanged') return { type: 'applied', what };
  return written.object.metadata.resourceVersion === resourceVersion ? REPEATED : CHANGED;
}

/** Takes effect only on the very version that was judged, and only once for a run however often it is repeated. */
export async function apply(
  target: KubeObject,
  effect: Effect,
  context: Context<Settings>,
): Promise<Applied | Skip | Wait> {
  const { what } = effect;
  if (effect.type === 'edit') return edit(target, effect, context);
  if (effect.type === 'delete') {
    const deletion = await context.kube.delete(target, { ifUnchanged: true });
    if (deletion === 'changed') return CHANGED;
    return deletion === 'absent' ? GONE : { type: 'applied', what };
  }
  const { name, action } = await context.operations.start(effect.plan, { labels: { [RUN_LABEL]: runOf(context) } });
  return action === 'created' ? { type: 'applied', what: `${what}, as Operation ${name}`, operation: name } : REPEATED;
}
