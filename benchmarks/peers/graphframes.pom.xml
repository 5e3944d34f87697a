<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>graphbuilder</groupId>
  <artifactId>graphframes-peer</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.graphframes</groupId>
      <artifactId>graphframes-spark4_2.13</artifactId>
      <version>0.12.3</version>
    </dependency>
  </dependencies>
</project>
