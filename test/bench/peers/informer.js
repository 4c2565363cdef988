import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';

// The clock starts here, once the library is loaded.
const { count } = await import('./tally.cjs');

const namespace = process.env.NAMESPACE;
const config = new KubeConfig();
config.loadFromDefault();
const api = config.makeApiClient(CoreV1Api);
const informer = makeInformer(config, `/api/v1/namespaces/${namespace}/configmaps`, () =>
  api.listNamespacedConfigMap({ namespace }),
);
informer.on('add', count);
informer.on('update', count);
await informer.start();
