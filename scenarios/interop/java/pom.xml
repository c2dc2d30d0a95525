<?xml version="1.0" encoding="UTF-8"?>
<!-- Maven only fetches jars here, one set for each profile. ../install runs it, and javac. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>oncesim</groupId>
  <artifactId>interop</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <kafka3.version>3.9.2</kafka3.version>
    <kafka4.version>4.4.0</kafka4.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <profile>
      <id>broker</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka_2.13</artifactId>
          <version>${kafka4.version}</version>
        </dependency>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-tools</artifactId>
          <version>${kafka4.version}</version>
          <exclusions>
            <exclusion>
              <groupId>org.apache.kafka</groupId>
              <artifactId>connect-runtime</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>streams3</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams</artifactId>
          <version>${kafka3.version}</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>streams4</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-streams</artifactId>
          <version>${kafka4.version}</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
