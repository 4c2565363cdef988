/** The first of these `OTEL_` variables that is set. OpenTelemetry counts an empty one as unset. */
export const otelSetting = (...names: string[]): string | undefined =>
  names.map((name) => process.env[`OTEL_${name}`]?.trim()).find(Boolean);
