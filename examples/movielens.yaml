# MovieLens (ml-latest-small, by GroupLens): users rate and tag movies, and movies have genres.
#   graphbuilder build examples/movielens.yaml --set defaults.folder=/path/to/ml-latest-small
name: movielens
out: ../graphs/movielens
sources:
  movies: movies.csv*
  links: links.csv*
  ratings: ratings.csv*
  tags: tags.csv*
vertices:
  Movie:
    - {from: movies, key: movieId, properties: {title: string}}
    - {from: links, key: movieId, properties: {imdb: {column: imdbId}}}
edges:
  RATED:
    from: ratings
    source: {type: User, key: userId}
    target: {type: Movie, key: movieId}
    weight: rating
    properties: {at: {column: timestamp, format: epoch_seconds}}
  TAGGED:
    from: tags
    source: {type: User, key: userId}
    target: {type: Movie, key: movieId}
    properties: [tag]
    merge: {collect: tag}
  HAS_TAG:
    from: tags
    source: {type: Movie, key: movieId}
    target: {type: Tag, key: tag, trim: true, case: fold}
    merge: {weight: count}
  IN_GENRE:
    from: movies
    source: {type: Movie, key: movieId}
    target: {type: Genre, key: genres, split: "|"}
