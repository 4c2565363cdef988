import { printable } from '../../shared/support/text.ts';

export function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, undefined, 2));
}

/** Aligned columns. Cells may hold text from the cluster, so each is kept to one line of printable characters. */
export function formatTable(headings: string[], rows: string[][]): string {
  const lines = [headings, ...rows].map((row) => row.map(printable));
  const widths = headings.map((_, column) => lines.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  return lines.map((row) => row.map(pad).join('  ').trimEnd()).join('\n');
}
