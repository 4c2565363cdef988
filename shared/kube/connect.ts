import type { Cluster } from './cluster.ts';
import { AccountCredentials } from './connection/account-credentials.ts';
import { Api } from './connection/api.ts';
import { Credentials, type CredentialSource } from './connection/credentials.ts';
import type { ConnectOptions } from './connection/kubeconfig.ts';
import { listPages } from './connection/list.ts';
import { findKind } from './connection/resource-names.ts';
import { Transport } from './connection/transport.ts';
import { watch } from './connection/watch.ts';
import { ignoring } from './errors.ts';
import type { AnyObject } from './objects.ts';
import { createKube } from './verbs/create-kube.ts';
import { Rehearsal } from './verbs/rehearsal.ts';

const NAMESPACES = { apiVersion: 'v1', kind: 'Namespace' };

async function identify(api: Api, signal?: AbortSignal): ReturnType<Cluster['identify']> {
  const { body } = await api.call({ verb: 'get', address: { ...NAMESPACES, name: 'kube-system' }, signal });
  // Selecting by name lets a rule that is limited to that name allow the list.
  const query = { fieldSelector: 'metadata.name=kube-system' };
  const list = await api.call({ verb: 'list', address: NAMESPACES, query, signal }).catch(ignoring('Forbidden'));
  const { uid } = (body as AnyObject).metadata;
  return list ? { uid, revision: (list.body as AnyObject).metadata.resourceVersion } : { uid };
}

function connect(credentials: CredentialSource, rehearsal: Rehearsal, grantsIn?: string): Cluster {
  const transport = new Transport(credentials);
  const api = new Api(transport, grantsIn);
  const borrowed: Cluster[] = [];
  return {
    async describe() {
      const { context, server } = await transport.settings();
      return { context, server };
    },
    defaultNamespace: async () => [(await transport.settings()).namespace].find(Boolean) ?? 'default',
    findKind: (name) => findKind((path) => api.document(path), name),
    identify: (signal) => identify(api, signal),
    listPages: (query, signal) => listPages((call) => api.call({ ...call, signal }), query),
    watch: (query, watchOptions) => watch(api, query, watchOptions),
    kube: (kubeOptions) => createKube(api, kubeOptions, kubeOptions.dryRun ? rehearsal : undefined),
    as(account) {
      const cluster = connect(new AccountCredentials(credentials, api, account), rehearsal, account.grantsIn);
      borrowed.push(cluster);
      return cluster;
    },
    close() {
      for (const cluster of borrowed) cluster.close();
      transport.close();
    },
  };
}

/** Reads no file and dials nothing until the first call. */
export function connectCluster(options: ConnectOptions = {}): Cluster {
  return connect(new Credentials(options), new Rehearsal());
}
