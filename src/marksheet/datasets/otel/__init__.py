"""OpenTelemetry spans: read from OTLP, and made into one row for each trace."""
