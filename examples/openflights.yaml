# OpenFlights (ODbL): no headers, \N for null, and a parallel route for each airline.
#   graphbuilder build examples/openflights.yaml --set defaults.folder=/path/to/openflights
name: openflights
out: ../graphs/openflights
defaults: {format: csv, header: false}
sources:
  airports:
    path: airports.dat*
    columns: [id, name, city, country, iata, icao, lat, lon, altitude, offset, dst, zone, type, source]
  airlines:
    path: airlines.dat*
    columns: [id, name, alias, iata, icao, callsign, country, active]
  routes:
    path: routes.dat*
    columns: [airline, airline_id, from, from_id, to, to_id, codeshare, stops, equipment]
vertices:
  Airport:
    from: airports
    key: id
    properties: {name: string, city: string, iata: string, lat: double, lon: double, altitude: int}
  Airline: {from: airlines, key: id, properties: {name: string, iata: string, active: boolean}}
edges:
  ROUTE:
    from: routes
    source: {type: Airport, key: from_id}
    target: {type: Airport, key: to_id}
    properties: {airline: string, stops: int, equipment: {split: " "}}
  SERVES:
    from: routes
    source: {type: Airline, key: airline_id}
    target: {type: Airport, key: from_id}
    duplicates: merge
transform: {dangling: drop}
