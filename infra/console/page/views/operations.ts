import { h } from 'preact';
import type { OperationSummary } from '../../../../shared/operations/view.ts';
import { useApi } from '../api.ts';
import { badge, brief, code, empty, group, heading, link, muted, paged, table, time, whenRead } from '../parts.ts';
import type { Content } from '../parts.ts';
import { linkTo } from '../place.ts';

export function operationsTable(operations: OperationSummary[]): Content {
  return paged(operations, (page) =>
    table(page, ({ name }) => name, {
      Operation: ({ name }) => link(linkTo(['operations', name]), name),
      Phase: ({ phase }) => badge(phase ?? 'new'),
      'Steps done': ({ done }) => done,
      Created: ({ createdAt }) => time(createdAt),
      Message: ({ message, description }) => muted(brief(message ?? description)),
    }),
  );
}

export function Operations(): Content {
  const operations = useApi<OperationSummary[]>('operations');
  const none = empty(
    'No Operations',
    'An Operation is a plan in the cluster. A function with ',
    code('steps'),
    ' starts one.',
  );
  return group(
    heading('Operations'),
    h(
      'div',
      { class: 'panel' },
      whenRead(operations, (found) => (found.length > 0 ? operationsTable(found) : none)),
    ),
  );
}
