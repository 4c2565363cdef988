// The watcher that Pepr uses.
import { K8s, kind } from 'kubernetes-fluent-client';

// The clock starts here, once the library is loaded.
const { count } = await import('./tally.cjs');

await K8s(kind.ConfigMap).InNamespace(process.env.NAMESPACE).Watch(count).start();
