// Asks the API server what an account may do.
import { z } from 'zod';
import { Api } from './connection/api.ts';
import { Credentials } from './connection/credentials.ts';
import type { ConnectOptions } from './connection/kubeconfig.ts';
import { Transport } from './connection/transport.ts';

/** One thing that an account might do. */
export interface Access {
  group: string;
  /** A plural, such as `pods` or `pods/eviction`. */
  resource: string;
  verb: string;
  /** Absent means all. */
  namespace?: string | undefined;
  name?: string | undefined;
}

export interface Subject {
  user: string;
  groups: string[];
}

export interface Authorizer {
  /** Without a subject, it asks about the caller. */
  allows(access: Access, subject?: Subject): Promise<boolean>;
  close(): void;
}

const verdict = z.object({ status: z.object({ allowed: z.boolean() }) });

async function allows(api: Api, access: Access, subject?: Subject): Promise<boolean> {
  const address = { apiVersion: 'authorization.k8s.io/v1', kind: `${subject ? '' : 'Self'}SubjectAccessReview` };
  const [resource, subresource] = access.resource.split('/');
  const spec = { ...subject, resourceAttributes: { ...access, resource, subresource } };
  const { body } = await api.call({ verb: 'create', address, body: { ...address, spec } });
  return verdict.parse(body).status.allowed;
}

export function connectAuthorizer(options: ConnectOptions = {}): Authorizer {
  const transport = new Transport(new Credentials(options));
  const api = new Api(transport);
  return { allows: (access, subject) => allows(api, access, subject), close: () => transport.close() };
}
