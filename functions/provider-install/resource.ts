import type { KubeObject } from 'onkube';
import { z } from 'zod';
import { PROVIDER_TYPES } from './provider.ts';

export const NAME_PATTERN = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const VERSION_PATTERN = /^v(0|[1-9]\d{0,8})(\.(0|[1-9]\d{0,8})){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$/;

/** Not the service's own finalizer, because the command line must be able to remove it too. */
export const FINALIZER = 'onkube.dev/provider-install';

const download = z.object({ url: z.string(), sha256: z.string() });
export type Download = z.infer<typeof download>;

const spec = z.object({
  type: z.enum(PROVIDER_TYPES),
  name: z.string(),
  version: z.string(),
  upgradeFrom: z.string().optional(),
  targetNamespace: z.string().optional(),
  watchedNamespace: z.string().optional(),
  source: z.object({
    configMap: z.string().optional(),
    https: z.object({ components: download, metadata: download }).optional(),
  }),
  variablesSecret: z.string().optional(),
  onDelete: z.object({ crds: z.boolean().optional(), namespace: z.boolean().optional() }).optional(),
});
export type Spec = z.infer<typeof spec>;

/** What a resource has been admitted to install. It is stored before the first provider object is written. */
const claim = z.object({
  namespace: z.string(),
  version: z.string(),
  contract: z.string(),
  watchedNamespace: z.string().optional(),
  /** Where an upgrade and a delete look for the provider's objects. */
  kinds: z.array(z.object({ apiVersion: z.string(), kind: z.string() })),
  /** The version before this one has been stopped, and must not be looked for again. */
  previousStopped: z.boolean().optional(),
});
export type Claim = z.infer<typeof claim>;

const status = z.object({
  phase: z.string().optional(),
  message: z.string().optional(),
  claim: claim.optional(),
  conditions: z.array(z.looseObject({ status: z.string(), lastTransitionTime: z.string() })).optional(),
});

const schema = z.object({ spec, status: status.loose().optional() });
export type ProviderInstall = KubeObject & z.infer<typeof schema>;

export const PROVIDER_INSTALL = { apiVersion: 'onkube.dev/v1alpha1', kind: 'ProviderInstall', schema } as const;
