homeassistant:
  unit_system: metric
  time_zone: UTC
api:
config:
websocket_api:
demo:
input_boolean:
  occupied:
input_number:
  charger_limit: { min: 0, max: 11, step: 0.1, unit_of_measurement: kW, initial: 0 }
  battery: { min: 0, max: 100, unit_of_measurement: "%", initial: 80 }
light:
  - platform: group
    name: Downstairs
    entities: [light.kitchen_lights, light.ceiling_lights]
template:
  - lock:
      - name: Safe
        code_format: "{{ '^[0-9]+$' }}"
        lock: [{ delay: 0 }]
        unlock: [{ delay: 0 }]
