// The configuration files. Their text goes into the pods' configMapSHA, so it is part of a renderer version.
import type { Cluster, Group } from '../cluster.ts';

export type Files = Record<string, string>;

export const commonConfigName = ({ name }: Cluster): string => `${name}-druid-common-config`;
export const nodeConfigName = ({ name }: Group): string => `${name}-config`;

/** `extra` holds the files of `extraCommonConfig`, which win. */
export function commonFiles({ spec }: Cluster, extra: Files): Files {
  const appended = [spec.zookeeper, spec.metadataStore, spec.deepStorage].map((dependency) =>
    dependency ? `\n${dependency.spec.properties}\n` : '',
  );
  const files: Files = { 'common.runtime.properties': spec['common.runtime.properties'] + appended.join('') };
  for (const name of ['metricDimensions.json', 'hdfs-site.xml', 'core-site.xml'] as const) {
    if (spec[name] !== undefined) files[name] = spec[name];
  }
  return { ...files, ...extra };
}

export function nodeFiles({ node }: Group): Files {
  return {
    'runtime.properties': `druid.port=${node['druid.port']}\n${node['runtime.properties']}`,
    'jvm.config': `${node['jvm.options'] ?? ''}\n${node['extra.jvm.options'] ?? ''}`,
    ...(node['log4j.config'] !== undefined && { 'log4j2.xml': node['log4j.config'] }),
  };
}
