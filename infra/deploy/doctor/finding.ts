/** Something that the cluster lacks, and what to do about it. */
export interface Finding {
  type: 'kind' | 'plural' | 'permission' | 'object' | 'pod';
  problem: string;
  fix: string;
}
