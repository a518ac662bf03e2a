extends: [recommended-strict]
telemetry: "off"
rules:
  # The project states no licence in its specification.
  info-license: "off"
  info-license-strict: "off"
