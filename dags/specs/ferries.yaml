# An invented ferry network. It builds embedded, so it needs no connection.
name: ferries
out: ../../graphs/ferries
schedule: "@daily"
sources:
  harbours: data/harbours.csv
  sailings: data/sailings.csv
vertices:
  Harbour: {from: harbours, key: code, properties: {name: string, berths: long}}
edges:
  SAILS_TO:
    from: sailings
    source: {type: Harbour, key: origin}
    target: {type: Harbour, key: destination}
    weight: passengers
    properties: [vessel]
partition: {parts: 2}
export: [json]
