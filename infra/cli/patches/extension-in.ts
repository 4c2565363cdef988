import type { Extension } from '../../../shared/hooks/extension.ts';
import type { Service } from '../../../shared/service/service.ts';
import { UsageError } from '../../../shared/support/errors.ts';

export function extensionIn({ name, hooks }: Service): Extension {
  if (hooks) return hooks;
  throw new UsageError(`${name} has no topology patches; add under functions:  patches: { uses: topology-patches }`);
}
