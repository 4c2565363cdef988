import { KubeError } from '../errors.ts';
import type { Kind } from '../objects.ts';

export interface Address extends Kind {
  namespace?: string | undefined;
  name?: string | undefined;
}

/** How the API server serves a kind. */
export interface Resource {
  plural: string;
  namespaced: boolean;
  subresources: string[];
}

const API_VERSION = /^(?:[a-z0-9][a-z0-9.-]*\/)?[a-z0-9][a-z0-9-]*$/;

export function groupPath(apiVersion: unknown): string {
  if (typeof apiVersion !== 'string' || !API_VERSION.test(apiVersion)) {
    throw new KubeError('Invalid', `${JSON.stringify(apiVersion)} is not an apiVersion such as v1 or apps/v1`);
  }
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;
}

/** A name that could reach another path is refused, not escaped: no object can have it. */
function segment(what: string, value: unknown): string {
  if (value === undefined) throw new KubeError('Invalid', `a ${what} is needed`);
  if (typeof value !== 'string' || /^\.{0,2}$|[/%]/.test(value) || !value.isWellFormed()) {
    throw new KubeError('Invalid', `${JSON.stringify(value)} is not a valid ${what}`);
  }
  return encodeURIComponent(value);
}

/** Only a list or a watch may span all namespaces. A cluster-wide kind's namespace is ignored, as kubectl does. */
export function collectionPath(address: Address, resource: Resource, mayBeAll: boolean): string {
  const spansAll = !resource.namespaced || (mayBeAll && address.namespace === undefined);
  const scope = spansAll ? '' : `/namespaces/${segment('namespace', address.namespace)}`;
  return `${groupPath(address.apiVersion)}${scope}/${resource.plural}`;
}

export function objectPath(address: Address, resource: Resource, subresource?: string): string {
  const rest = subresource === undefined ? '' : `/${segment('subresource', subresource)}`;
  return `${collectionPath(address, resource, false)}/${segment('name', address.name)}${rest}`;
}

export type Query = Record<string, string | number | boolean | undefined>;

export function queryString(query: Query = {}): string {
  const parameters = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) if (value) parameters.set(key, String(value));
  return parameters.size > 0 ? `?${parameters.toString()}` : '';
}
