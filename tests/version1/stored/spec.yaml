name: ferries
sources: {sailings: sailings.csv}
edges:
  SAILS: {from: sailings, source: {type: Port, key: from}, target: {type: Port, key: to}, weight: trips}
partition: {parts: 2}
