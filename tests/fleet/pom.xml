<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.floodweir</groupId>
    <artifactId>floodweir-parent</artifactId>
    <version>0.2.0</version>
    <relativePath>../../java/pom.xml</relativePath>
  </parent>

  <artifactId>floodweir-fleet-node</artifactId>

  <name>Floodweir tests: the Java node of a fleet</name>

  <properties>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.floodweir</groupId>
      <artifactId>floodweir</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>
</project>
